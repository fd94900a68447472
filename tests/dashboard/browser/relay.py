"""One address for a dashboard that is restarted, though each server gets a port of its own from the system."""

import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


def _pump(source, target, relay):
    with suppress(OSError):
        while (data := source.recv(65536)) and relay.target:
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


class _Forward(BaseRequestHandler):
    def handle(self):
        if url := self.server.target:
            with suppress(OSError), socket.create_connection(("127.0.0.1", urlsplit(url).port)) as upstream:
                threading.Thread(
                    target=_pump, args=(upstream, self.request, self.server), daemon=True
                ).start()
                _pump(self.request, upstream, self.server)


@contextmanager
def relay(target):
    """A `target` of None is an outage. Set it before the server is killed, so that nothing goes to a freed port."""
    with ThreadingTCPServer(("127.0.0.1", 0), _Forward) as server:
        server.daemon_threads, server.target = True, target
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
