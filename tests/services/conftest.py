"""A receiver behind its guard, in this process."""

from contextlib import ExitStack

import pytest
from starlette.applications import Starlette
from starlette.testclient import TestClient

from exports import JSON, as_json
from stepmark_core.store import Store
from stepmark_dashboard.server import listening, otlp_route
from stepmark_services import receiving


class Sender:
    def __init__(self, workspace, stack, *, host="127.0.0.1", quiet_seconds=300):
        self.notices = []
        receiver = receiving.Receiver(
            Store(workspace.path), quiet_seconds=quiet_seconds, tell=self.notices.append
        )
        app = Starlette(
            routes=otlp_route.routes(stack.enter_context(receiver)), middleware=[listening.guard(host, ())[0]]
        )
        self.client = stack.enter_context(TestClient(app, "http://127.0.0.1", follow_redirects=False))

    def post(self, body, kind=JSON, path="/v1/traces", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        return self.client.post(path, content=body, headers={"content-type": kind} | headers)

    def __call__(self, spans, resource=None):
        answer = self.post(as_json(spans, resource))
        assert answer.status_code == 200, answer.text
        return answer.json()


@pytest.fixture
def start(workspace):
    with ExitStack() as stack:
        yield lambda **options: Sender(workspace, stack, **options)


@pytest.fixture
def send(start):
    return start()
