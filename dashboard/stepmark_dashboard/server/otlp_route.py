"""OTLP/HTTP at /v1/traces and /v1/logs, and end users' feedback at /v1/feedback under the same rules.

A 200 means that the spans are committed. If the receiver is then killed, their transcripts are made by the next one,
or by the next command that lists, grades or counts transcripts.
"""

import asyncio
import shlex
from functools import partial

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import Route

from stepmark_core.errors import InputError, WorkspaceError
from stepmark_ingest.live import export_requests
from stepmark_ingest.live.export_requests import LOGS, MAX_BODY_BYTES, TRACES, Signal, TooLarge, too_large
from stepmark_services.receiving import Receiver

PATH = "/v1/traces"
LOGS_PATH = "/v1/logs"
FEEDBACK_PATH = "/v1/feedback"
PATHS = {PATH: TRACES, LOGS_PATH: LOGS, FEEDBACK_PATH: None}
"""With the signal that each takes, if it is OTLP's."""
MAX_HELD_BYTES = 2 * MAX_BODY_BYTES
"""Of all the requests that are being read or stored."""
UPLOAD_SECONDS = 60

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_COMPRESSED = {"": False, "identity": False, "gzip": True, "deflate": True}
_RPC_CODES = {400: 3, 401: 16, 403: 7, 405: 12, 413: 8, 415: 3, 503: 14}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": "POST"}, 503: {"Retry-After": "1"}}


def routes(receiver: Receiver) -> list[Route]:
    endpoint = _Endpoint(receiver)
    return [
        Route(path + slash, partial(endpoint.answer, signal), methods=["GET", "POST", "PUT"])
        for path, signal in PATHS.items()
        for slash in ("", "/")
    ]


def environment(address: str, token: str | None) -> str:
    """The shell lines that point an exporter here. The names are those for traces and logs, so metrics stay away."""
    shared = ["PROTOCOL=http/protobuf", *([f"HEADERS=Authorization=Bearer%20{token}"] if token else [])]
    return "\n".join(
        f"export OTEL_EXPORTER_OTLP_{name}_{line}"
        for name, path in (("TRACES", PATH), ("LOGS", LOGS_PATH))
        for line in (f"ENDPOINT={shlex.quote(address + path)}", *shared)
    )


def refusal(request: HTTPConnection, status: int, why: str) -> Response:
    is_json = _media_type(request) != _PROTOBUF
    body = export_requests.failure(_RPC_CODES[status], why, is_json=is_json)
    return Response(body, status, _HEADERS.get(status), _JSON if is_json else _PROTOBUF)


class _Endpoint:
    def __init__(self, receiver: Receiver) -> None:
        self._receiver, self._held_bytes = receiver, 0

    async def answer(self, signal: Signal | None, request: Request) -> Response:
        kind, encoding = _media_type(request), request.headers.get("content-encoding", "").strip().lower()
        if request.method != "POST":
            use = "Point an OTLP/HTTP exporter at it" if signal else "POST feedback to it"
            return refusal(request, 405, f"This is stepmark's receiver. {use}.")
        kinds = (_PROTOBUF, _JSON) if signal else (_JSON,)
        if kind not in kinds or encoding not in _COMPRESSED:
            return self._refuse(request, 415, f"Send {' or '.join(kinds)}, plain or with gzip.")
        body = bytearray()
        try:
            await self._read(request, body)
            answer = await run_in_threadpool(
                self._take,
                bytes(body),
                signal,
                is_json=kind == _JSON,
                is_compressed=_COMPRESSED[encoding],
            )
        except InputError as error:
            return self._refuse(request, 413 if isinstance(error, TooLarge) else 400, str(error))
        except WorkspaceError as error:
            return self._refuse(request, 503, str(error))
        except (ClientDisconnect, TimeoutError):
            return refusal(request, 503, "The body did not arrive whole.")
        finally:
            self._held_bytes -= len(body)
        return Response(answer, media_type=kind)

    def _take(self, body: bytes, signal: Signal | None, *, is_json: bool, is_compressed: bool) -> bytes:
        if signal is None:
            self._receiver.receive_feedback(body, is_compressed=is_compressed)
            return b"{}"
        receipt = self._receiver.receive(body, signal, is_json=is_json, is_compressed=is_compressed)
        return export_requests.success(receipt.rejected, receipt.warning, signal, is_json=is_json)

    async def _read(self, request: Request, body: bytearray) -> None:
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise too_large()
        async with asyncio.timeout(UPLOAD_SECONDS):
            async for chunk in request.stream():
                body += chunk
                self._held_bytes += len(chunk)
                if len(body) > MAX_BODY_BYTES:
                    raise too_large()
                if self._held_bytes > MAX_HELD_BYTES:
                    raise WorkspaceError("Too much is arriving at once. Send it again.")

    def _refuse(self, request: Request, status: int, why: str) -> Response:
        """Exporters keep quiet about most failures, so the terminal says it too."""
        self._receiver.tell_once(f"Warning: A request was refused with {status}. {why}")
        return refusal(request, status, why)


def _media_type(request: HTTPConnection) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()
