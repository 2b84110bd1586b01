"""Sends one HTTP request again and again, with as little work of its own as Python allows."""

import json
import select
import socket
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from tools.errors import ToolError

_STALL_SECONDS = 60


@dataclass
class Tally:
    seconds: float = 0
    latencies: dict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    """The seconds that each response took, by its status."""

    def count(self, status: int = 200) -> int:
        return len(self.latencies.get(status, []))

    def others(self, *statuses: int) -> dict[int, int]:
        return {own: self.count(own) for own in self.latencies if own not in statuses}

    def rate(self) -> float:
        return self.count() / self.seconds

    def millis(self, share: float, status: int = 200) -> float:
        times = sorted(self.latencies.get(status, [])) or [float("nan")]
        return 1000 * times[int(share * (len(times) - 1))]


def predict_request(model: str, body: object) -> bytes:
    text = json.dumps(body)
    head = f"POST /v1/models/{model}:predict HTTP/1.1\r\nHost: load\r\nContent-Length: {len(text)}"
    return f"{head}\r\n\r\n{text}".encode()


class _Connection:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sent = 0.0
        self.status = 0
        self.missing = 0

    def receive(self, buffer: bytearray) -> bool:
        """Whether a response has ended. Both servers write its head in one piece."""
        size = self.socket.recv_into(buffer)
        if size == 0:
            raise ToolError("the server closed a connection")
        if self.missing == 0:
            end = buffer.index(b"\r\n\r\n", 0, size)
            at = buffer.index(b"ength: ", 0, end) + 7
            self.status = int(buffer[9:12])
            self.missing = end + 4 + int(buffer[at : buffer.index(b"\r", at)])
        self.missing -= size
        return self.missing == 0


def drive(
    port: int,
    request: bytes,
    connections: int,
    seconds: float,
    rate: float | None = None,
    stop: Callable[[], bool] = lambda: False,
) -> Tally:
    """Keeps every connection busy, or sends `rate` requests a second while one is free.

    It sends for `seconds` or until `stop`, and then waits for all responses.
    """
    tally, buffer, sent = Tally(), bytearray(1 << 20), 0
    idle = [_Connection(port) for _ in range(connections)]
    by_number = {own.socket.fileno(): own for own in idle}
    with select.epoll() as poller:
        for number in by_number:
            poller.register(number, select.EPOLLIN)
        start = now = time.perf_counter()
        while (is_sending := now < start + seconds and not stop()) or len(idle) < connections:
            if now > start + seconds + _STALL_SECONDS:
                raise ToolError(f"{connections - len(idle)} requests were never answered")
            while is_sending and idle and (rate is None or sent < rate * (now - start)):
                # In turn, so that none is idle for long enough to be closed.
                own = idle.pop(0)
                own.sent, sent = now, sent + 1
                own.socket.sendall(request)
            events = poller.poll(0.002 if rate else 0.1)
            now = time.perf_counter()
            for number, _ in events:
                own = by_number[number]
                if own.receive(buffer):
                    tally.latencies[own.status].append(now - own.sent)
                    idle.append(own)
    for own in idle:
        own.socket.close()
    tally.seconds = now - start
    return tally
