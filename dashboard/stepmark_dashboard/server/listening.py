"""Where a server listens, and whom it lets in."""

import os
import re
import secrets
import socket
from collections.abc import Iterable, Sequence

from starlette.middleware import Middleware

from stepmark_core.errors import UsageError
from stepmark_dashboard.server.guard import LOOPBACK_NAMES, Guard


def guard(host: str, allow_hosts: Sequence[str]) -> tuple[Middleware, str | None]:
    """The guard and its token. On any address but loopback one is required: $STEPMARK_TOKEN, or else a new one."""
    is_local = host in LOOPBACK_NAMES
    token = os.environ.get("STEPMARK_TOKEN") or (None if is_local else secrets.token_urlsafe(24))
    if token and not re.fullmatch(r"[\w-]{16,}", token, re.ASCII):
        raise UsageError("STEPMARK_TOKEN must be 16 or more letters, digits, dashes or underscores.")
    hosts = (
        {*LOOPBACK_NAMES, host, *(name.lower() for name in allow_hosts)} if is_local or allow_hosts else None
    )
    return Middleware(Guard, hosts=hosts, token=token), token


def bind(host: str, ports: Iterable[int]) -> socket.socket:
    """A socket on the first of these ports that is free."""
    for port in ports:
        try:
            return socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
            )
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
    raise UsageError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host.")


def address(host: str, port: int) -> str:
    name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{name}:{port}"
