"""A SOCKS 5 proxy on loopback. It reaches only the loopback ports in its `routes`, whatever it is asked for."""

import select
import socket
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tests.servers.serving import start

NOT_ALLOWED = 2


class SocksServer(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.routes, self.asked = f"socks5://127.0.0.1:{self.server_address[1]}", {}, set()

    def __enter__(self):
        self._stop = start(self)
        return self

    def __exit__(self, *_):
        self._stop()


class _Handler(BaseRequestHandler):
    def handle(self):
        with suppress(OSError, ValueError):
            version, count = self._take(2)
            assert version == 5 and 0 in self._take(count)
            self.request.sendall(b"\5\0")
            _, command, _, kind = self._take(4)
            assert command == 1
            host = socket.inet_ntoa(self._take(4)) if kind == 1 else self._take(self._take(1)[0]).decode()
            self.server.asked.add(wanted := (host, int.from_bytes(self._take(2))))
            port = self.server.routes.get(wanted)
            self.request.sendall(bytes([5, 0 if port else NOT_ALLOWED, 0, 1, *bytes(6)]))
            if port:
                self._relay(port)

    def _take(self, count):
        return self.request.recv(count, socket.MSG_WAITALL)

    def _relay(self, port):
        with socket.create_connection(("127.0.0.1", port)) as far:
            others = {self.request: far, far: self.request}
            while data := (ready := select.select(list(others), [], [])[0][0]).recv(65536):
                others[ready].sendall(data)
