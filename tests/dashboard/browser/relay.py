"""One address for every dashboard, though each server gets a port of its own from the system.

A browser keeps Streamlit's scripts compiled for each address, and takes seconds over a new one.
"""

import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


class Relay(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Forward)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.target = None
        """Where new connections go. Clear it before the server is killed, so that nothing goes to a freed port."""
        self.visitors = set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def lead_to(self, target):
        """Cut the open connections too. None is an outage."""
        self.target = target
        for visitor in list(self.visitors):
            _cut(visitor)


class _Forward(BaseRequestHandler):
    def handle(self):
        self.server.visitors.add(visitor := self.request)
        if url := self.server.target:
            with suppress(OSError), socket.create_connection(("127.0.0.1", urlsplit(url).port)) as upstream:
                threading.Thread(target=_pump, args=(upstream, visitor), daemon=True).start()
                _pump(visitor, upstream)
        self.server.visitors.remove(visitor)


def _pump(source, target):
    with suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        while data := source.recv(2**18):
            target.sendall(data)
    _cut(target)


def _cut(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
