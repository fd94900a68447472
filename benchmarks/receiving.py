"""Spans a second over OTLP, alone and while a reviewer labels in the same dashboard."""

import json
import random
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, Request, build_opener

import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import stepmark
from benchmarks import browser, reviewing, synthetic

RATE, SECONDS, SENDERS = 2000, 30, 4
BATCH_SPANS = 512
"""The SDKs' default."""
TRACE_SPANS = 10


def run(folder: Path):
    rng = random.Random(0)
    bodies = [bodies_of(rng, RATE * SECONDS // SENDERS) for _ in range(SENDERS)]
    size = f"{sum(len(body) for own in bodies for body in own) / RATE / SECONDS / 1000:.1f} KB each"
    path = folder / f"receive-{time.time_ns()}.duckdb"
    command = [sys.executable, "-m", "stepmark", "receive", "--db", path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            before = processor_seconds(server.pid)
            seconds, _ = send(url, bodies, pause=0)
            time.sleep(3)
            after = processor_seconds(server.pid)
        finally:
            server.terminate()
    check(path)
    used = [(now - then) / SECONDS for now, then in zip(after, before, strict=True)]
    yield f"Spans received a second, {size}", f"{RATE * SECONDS / seconds:,.0f}", "", ""
    yield (
        f"Processor time for {RATE:,} spans",
        f"{used[0]:.2f} s, and {used[1]:.2f} s in the reader",
        "",
        "under 1 s each",
    )

    with stepmark.Workspace(path := folder / f"serve-{time.time_ns()}.duckdb") as workspace:
        synthetic.write(folder / "short.jsonl", (synthetic.transcript(rng, n, 60) for n in range(300)))
        workspace.ingest(folder / "short.jsonl")
    with ProcessPoolExecutor(1, get_context("spawn")) as other, browser.dashboard(path) as page:
        page.goto("/review?reviewer=benchmark&run=short&criterion=task_success")
        idle = [reviewing.label(page) for _ in range(10)]
        url = page.evaluate("location.origin") + "/v1/traces"
        sending, busy = other.submit(send, url, bodies, BATCH_SPANS * SENDERS / RATE), []
        while not sending.done():
            busy.append(reviewing.label(page))
        seconds, latest = sending.result()
        page.wait_for_timeout(2000)
    check(path)
    yield (
        "Spans received a second while a reviewer labels",
        f"{RATE * SECONDS / seconds:,.0f}",
        "",
        f"{RATE:,}",
    )
    yield "Longest time from a batch being due to its answer", f"{latest:.1f} s", "", "under 5 s"
    for place, name in enumerate(("next item", "label saved")):
        times = [f"{median(one[place] for one in each):.0f} ms" for each in (busy, idle)]
        yield f"Key press to {name} meanwhile", times[0], f"no traces: {times[1]}", ""


def processor_seconds(pid):
    """Of a process, and of its children."""
    own = psutil.Process(pid)
    return [sum(sum(one.cpu_times()[:2]) for one in each) for each in ([own], own.children())]


def check(path):
    with stepmark.Workspace(path) as workspace:
        totals = workspace.stats(run="agent")
    whole = RATE * SECONDS // TRACE_SPANS
    assert (totals["transcripts"], totals["tool_results"], totals["running"]) == (whole, 4 * whole, 0), totals


def send(url, bodies, pause):
    """Each sender waits for an answer before its next batch. Returns the seconds in all, and the longest delay."""
    opener, started = build_opener(ProxyHandler({})), time.monotonic()

    def sender(number):
        for place, body in enumerate(bodies[number]):
            due = started + (place + number / SENDERS) * pause
            time.sleep(max(due - time.monotonic(), 0))
            opener.open(Request(url, body, {"Content-Type": "application/x-protobuf"})).read()
            yield time.monotonic() - due

    with ThreadPoolExecutor(SENDERS) as threads:
        latest = max(threads.map(lambda number: max(sender(number)), range(SENDERS)))
    return time.monotonic() - started, latest


def bodies_of(rng, count):
    spans = [span for number in range(count // TRACE_SPANS) for span in _trace(rng, number)]
    bodies = []
    for start in range(0, len(spans), BATCH_SPANS):
        request = ExportTraceServiceRequest()
        resource = request.resource_spans.add(resource={"attributes": _pairs({"service.name": "agent"})})
        resource.scope_spans.add(spans=spans[start : start + BATCH_SPANS])
        bodies.append(request.SerializeToString())
    return bodies


def _trace(rng, number):
    """Five model calls, each sent the whole history, four tools, and last of all the root."""
    messages = synthetic.transcript(rng, number, TRACE_SPANS // 2 + 1)["messages"]
    trace_id, root, now = rng.randbytes(16), rng.randbytes(8), time.time_ns()

    def span(start, end, operation, attributes, **ids):
        times = {"start_time_unix_nano": now + start * 10**9, "end_time_unix_nano": now + end * 10**9}
        pairs = _pairs({"gen_ai.operation.name": operation} | attributes)
        return {"trace_id": trace_id, "name": operation, "attributes": pairs} | times | ids

    for place, message in enumerate(messages[1:], 1):
        if message["role"] == "tool":
            call = messages[place - 1]["tool_calls"][0]["function"]
            operation, attributes = (
                "execute_tool",
                {
                    "gen_ai.tool.name": call["name"],
                    "gen_ai.tool.call.id": message["tool_call_id"],
                    "gen_ai.tool.call.arguments": call["arguments"],
                    "gen_ai.tool.call.result": message["content"],
                },
            )
        else:
            operation, attributes = (
                "chat",
                {
                    "gen_ai.request.model": "gpt-4o",
                    "gen_ai.input.messages": json.dumps(messages[:place]),
                    "gen_ai.output.messages": json.dumps([message]),
                    "gen_ai.usage.input_tokens": 500 * place,
                    "gen_ai.usage.output_tokens": 50,
                },
            )
        yield span(place, place + 1, operation, attributes, span_id=rng.randbytes(8), parent_span_id=root)
    yield span(0, TRACE_SPANS, "invoke_agent", {}, span_id=root)


def _pairs(attributes):
    return [
        {"key": key, "value": {"int_value" if isinstance(value, int) else "string_value": value}}
        for key, value in attributes.items()
    ]
