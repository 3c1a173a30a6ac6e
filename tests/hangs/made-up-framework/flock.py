"""A framework that does not exist. Its one collective never ends."""

import threading


def gather():
    threading.Event().wait()
