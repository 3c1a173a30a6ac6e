"""Serves the shards that train.py reads, and never answers for one of them."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Shards(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/402":
            threading.Event().wait()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(os.urandom(64))


ThreadingHTTPServer(("127.0.0.1", 8700), Shards).serve_forever()
