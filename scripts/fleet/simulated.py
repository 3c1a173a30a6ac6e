"""A test double of an uplink, which speaks NATS's protocol over a real connection and can be made to say anything."""

import asyncio
import itertools
import json
import ssl
import time
from pathlib import Path
from typing import Any

PART_SIZE = 512 << 10


def incident(job: str, **changes: Any) -> dict[str, Any]:
    """What an agent says of an incident, apart from its recording."""
    now = time.time()
    known = {"time": now, "process_started": now - 3600, "pid": 100, "uid": 1000, "kind": "crash", "root": True}
    verdict = {"signature": "0123456789abcdef", "finding": "null-pointer", "summary": "made up", "blame": "unknown"}
    return {**known, **verdict, "names": [job], **changes}


class SimulatedNode:
    def __init__(self, name: str) -> None:
        self.name = name
        self.errors: list[str] = []
        self.requests: list[Any] = []
        self.answers: dict[int, asyncio.Future[Any]] = {}
        self.ids = itertools.count(1)

    async def connect(self, identity: Path | None) -> "SimulatedNode":
        """It connects to port 4222 of the loopback of the namespace that the thread is in."""
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", 4222)
        await self.reader.readline()
        if identity:
            context = ssl.create_default_context(cafile=identity / "ca.pem")
            context.load_cert_chain(identity / "cert.pem", identity / "key.pem")
            await self.writer.start_tls(context, server_hostname="localhost")
        self.writer.write(b'CONNECT {"verbose": false}\r\nSUB trace-gpu.down.%s 1\r\n' % self.name.encode())
        self.reading = asyncio.create_task(self.read())
        return self

    async def read(self) -> None:
        while line := await self.reader.readline():
            if line.startswith(b"PING"):
                self.writer.write(b"PONG\r\n")
            elif line.startswith(b"-ERR"):
                self.errors.append(line.decode())
            elif line.startswith(b"MSG"):
                head = json.loads((await self.reader.readexactly(int(line.split()[-1]) + 2)).partition(b"\n")[0])
                if answer := self.answers.pop(head.get("id"), None):
                    answer.set_result(head)
                else:
                    self.requests.append(head)

    def publish(self, channel: str, payload: bytes, as_node: str = "") -> None:
        subject = f"trace-gpu.{channel}.{as_node or self.name}".encode()
        self.writer.write(b"PUB %s %d\r\n%s\r\n" % (subject, len(payload), payload))

    def beat(self, interval: float = 10, **more: Any) -> None:
        head = {"type": "beat", "boot": "1", "interval": interval, "stopping": False, "lost_events": 0, **more}
        self.publish("live", json.dumps(head).encode() + b"\n")

    async def ask(self, channel: str, head: dict[str, Any], body: bytes = b"") -> Any:
        """As the uplink does, it asks again after 2 s, and then ever less often."""
        number = next(self.ids)
        answer = self.answers[number] = asyncio.get_running_loop().create_future()
        for patience in (2, 4, 8, 16, 30, 30, 30):
            self.publish(channel, json.dumps({**head, "id": number}).encode() + b"\n" + body)
            if (await asyncio.wait([answer], timeout=patience))[0]:
                return answer.result()
        raise TimeoutError(f"the hub has not answered {self.name}")

    async def hold(self, job: str, ranks: list[int], started: float, uid: int = 1000) -> None:
        part = {"serial": next(self.ids), "version": 1, "uid": uid, "key": job, "names": [job], "ranks": ranks}
        await self.ask(
            "store", {"type": "holdings", "agent": "1", "boot": "1", "holdings": [{**part, "started": started}]}
        )

    async def report(self, what: dict[str, Any], recording: bytes = b"") -> Any:
        parts = [recording[start : start + PART_SIZE] for start in range(0, len(recording), PART_SIZE)]
        for number, part in enumerate(parts or [b""]):
            answer = await self.ask(
                "store", {"type": "incident", "incident": what, "part": number, "parts": len(parts)}, part
            )
        return answer
