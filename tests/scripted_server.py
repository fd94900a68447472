"""A model API on loopback that plays a script and records what it is sent."""

import json
import re
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def answer(verdict="pass", **fields):
    reply = {"explanation": "Because.", "quotes": [], "verdict": verdict, "confidence": 0.9, "fix": None}
    return json.dumps(reply | fields)


def message(text=None, stop_reason="end_turn", **fields):
    """A Messages reply. It opens with an empty thinking block, as real ones may."""
    content = [
        {"type": "thinking", "thinking": "", "signature": "s"},
        {"type": "text", "text": text or answer()},
    ]
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-5-6",
        "content": content,
        "stop_reason": stop_reason,
        "usage": {"input_tokens": 1000, "output_tokens": 100},
        **fields,
    }


def chat(text=None, finish_reason="stop", **fields):
    """A Chat Completions reply."""
    choice = {
        "index": 0,
        "finish_reason": finish_reason,
        "message": {"role": "assistant", "content": text or answer(), **fields},
    }
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 400}}
    return {"id": "c", "object": "chat.completion", "model": "critic", "choices": [choice], "usage": usage}


def error(status, kind="api_error", text="It broke.", headers=None, **fields):
    body = {"type": "error", "error": {"type": kind, "message": text, **fields}}
    return status, body, {"retry-after-ms": "1"} if headers is None else headers


def text_of(request):
    """All the text in a request's messages."""
    contents = [turn["content"] for turn in request["messages"]]
    return "\n".join(c if isinstance(c, str) else "\n".join(b.get("text", "") for b in c) for c in contents)


@dataclass
class Broken:
    """A reply that the network spoils: it is `cut` in mid-body, `dropped` before it starts, or left to `hang`.

    Or it comes a byte at a time: `trickle` from the body on, and `trickle_headers` from the start.
    """

    how: str
    body: dict


class ScriptedServer(ThreadingHTTPServer):
    """`script` takes a request's JSON and returns a body, a `Broken` one, or (status, body, headers)."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.script = lambda request: message()
        self.headers = None
        self.current = threading.local()
        """The `path` and `headers` of the request that a script is answering."""
        self.closing = threading.Event()
        self.batches = []
        """Each is the requests that were submitted together."""
        self.batches_end = True
        self.batch_result = lambda request: {"type": "succeeded", "message": self.script(request)}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that was killed on purpose is no error."""

    def respond(self, path, request, headers):
        self.headers = self.current.headers = headers
        self.current.path = path
        if "/batches" in path:
            return self._respond_to_batch(path, request)
        self.requests.append(request)
        return self.script(request)

    def _respond_to_batch(self, path, request):
        if request:
            self.batches.append(request["requests"])
            return self._batch(len(self.batches) - 1) | {"processing_status": "in_progress"}
        if not (named := re.search(r"batch_(\d+)", path)):
            return {"data": [self._batch(n) for n in reversed(range(len(self.batches)))], "has_more": False}
        if path.endswith("/results"):
            lines = (
                {"custom_id": r["custom_id"], "result": self.batch_result(r["params"])}
                for r in reversed(self.batches[int(named[1])])
            )
            return 200, "\n".join(map(json.dumps, lines)), {"content-type": "application/x-jsonl"}
        return self._batch(int(named[1]))

    def _batch(self, number):
        counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
        return {
            "id": f"batch_{number}",
            "created_at": datetime.now(UTC).isoformat(),
            "request_counts": counts
            | {"succeeded" if self.batches_end else "processing": len(self.batches[number])},
            "processing_status": "ended" if self.batches_end else "in_progress",
            "results_url": f"{self.url}/v1/messages/batches/batch_{number}/results",
        }


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        reply = self.server.respond(self.path, json.loads(sent) if sent else None, self.headers)
        if isinstance(reply, Broken):
            return self._spoil(reply.how, json.dumps(reply.body).encode())
        status, body, headers = reply if isinstance(reply, tuple) else (200, reply, {})
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        kind = "text/html" if isinstance(body, str) else "application/json"
        for name, value in ({"content-type": kind, "content-length": len(data)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)
        return None

    do_GET = do_POST

    def _spoil(self, how, data):
        self.close_connection = True
        head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(data)
        if how == "cut":
            self.wfile.write(head + data[: len(data) // 2])
        elif how == "hang":
            self.server.closing.wait(60)
        elif how != "dropped":
            at_once = len(head) if how == "trickle" else 0
            self.wfile.write(head[:at_once])
            for byte in (head + data)[at_once:]:
                if not self.server.closing.is_set():
                    time.sleep(0.02)
                    self.wfile.write(bytes([byte]))

    def log_message(self, *_):
        pass
