"""`stepmark receive` as a real process."""

import json
import os
import random
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from http.client import HTTPException
from itertools import count, takewhile
from urllib.request import Request, urlopen

import pytest

from agent_logs import counts, traced_turn
from builders import code_blocks, start, used
from exports import PROTOBUF, as_protobuf, hex_id
from scripted_server import chat
from stepmark_dashboard.widgets.live_traces import PYTHON

AGENT = """
import json
from openai import OpenAI

def run_agent():
    client, messages = OpenAI(), [{"role": "system", "content": "You help."}]
    tools = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
    for question in ("Weather in Oslo?", "And in Lima?"):
        messages.append({"role": "user", "content": question})
        while True:
            reply = client.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message
            messages.append(reply)
            if not reply.tool_calls:
                break
            for call in reply.tool_calls:
                city = json.loads(call.function.arguments)["city"]
                messages.append({"role": "tool", "tool_call_id": call.id, "content": f"Rain in {city}"})
"""


@contextmanager
def receiver():
    with start("receive", "--port", 0, stdout=subprocess.PIPE) as process:
        try:
            process.url = process.stdout.readline().split()[-1]
            yield process
        finally:
            process.kill()


def weather_model(request):
    last = request["messages"][-1]
    city = last["content"].split()[-1].rstrip("?")
    if last["role"] == "tool":
        return chat(f"It rains in {city}.")
    (call,) = used("weather", {"city": city}, None, call_id=city)
    return chat("Looking.", "tool_calls", tool_calls=call["tool_calls"])


PROVIDER, OPENINFERENCE, *RECIPES = code_blocks("docs/live-traces.md", "python")
(LOGGED,) = (recipe for recipe in RECIPES if "LoggerProvider" in recipe)
# The older package logs each message apart. It was written for httpx and wrapt 1, whose names have since changed.
EACH_MESSAGE = """
import sys, httpx2, wrapt
sys.modules["httpx"], wrap = httpx2, wrapt.wrap_function_wrapper
wrapt.wrap_function_wrapper = lambda module, name, wrapper: wrap(module, name, wrapper)
""" + LOGGED.replace("genai.openai", "openai_v2")
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


def without_a_root(recipe):
    return recipe.replace('with provider.get_tracer("agent").start_as_current_span("task"):', "if True:")


@pytest.mark.parametrize(
    ("tracing", "capture"),
    [
        pytest.param(PYTHON, "", id="page"),
        pytest.param(PROVIDER + OPENINFERENCE, "", id="manual"),
        pytest.param(PROVIDER + LOGGED, "EVENT_ONLY", id="logged calls"),
        pytest.param(PROVIDER + without_a_root(LOGGED), "EVENT_ONLY", id="lone logged calls"),
        pytest.param(PROVIDER + LOGGED, "SPAN_AND_EVENT", id="said twice"),
        pytest.param(PROVIDER + EACH_MESSAGE, "true", id="logged messages"),
        pytest.param(PROVIDER + without_a_root(EACH_MESSAGE), "true", id="lone calls' logged messages"),
    ],
)
@pytest.mark.no_file_yet
def test_a_real_sdk_s_two_turn_agent_is_one_transcript(workspace, server, monkeypatch, tracing, capture):
    """The agent is traced as the Upload page or the manual shows, under the lines that the command prints."""
    server.script = weather_model
    monkeypatch.setenv("STEPMARK_TOKEN", "a-token-of-some-length")
    with receiver() as process:
        printed = [*takewhile(lambda line: "Ctrl-C" not in line, process.stdout)][1:]
        exported = dict(line.removeprefix("export ").strip().split("=", 1) for line in printed)
        assert exported["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] == process.url
        assert exported["OTEL_EXPORTER_OTLP_LOGS_ENDPOINT"] == process.url.replace("traces", "logs")
        monkeypatch.setenv(CAPTURE, capture)
        own = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "test-key", "OTEL_SERVICE_NAME": "forecaster"}
        subprocess.run([sys.executable, "-c", AGENT + tracing], env=os.environ | exported | own, check=True)
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0

    (transcript,) = map(workspace.transcript, workspace.transcripts()["transcript_id"])
    assert [(step.role, step.text) for step in transcript.steps] == [
        ("system", "You help."),
        *(("user", "Weather in Oslo?"), ("agent", "Looking."), ("agent", "It rains in Oslo.")),
        *(("user", "And in Lima?"), ("agent", "Looking."), ("agent", "It rains in Lima.")),
    ]
    assert [(call.tool, json.loads(call.arguments), call.result.text) for _, call in transcript.calls()] == [
        ("weather", {"city": city}, f"Rain in {city}") for city in ("Oslo", "Lima")
    ]
    assert (transcript.run, transcript.model, transcript.content_lost) == ("forecaster", "critic", False)
    assert [tool.name for tool in transcript.tools] == ([] if capture == "true" else ["weather"])
    assert counts(workspace, "input_tokens", "output_tokens", "running") == [4000, 400, 0]


def test_every_acknowledged_span_survives_a_kill(workspace):
    """Each sender goes on where it was cut off, so traces straddle the restarts. $KILLS makes it a longer test."""
    seed, acknowledged = random.randrange(2**32), []
    rng, unsent = random.Random(seed), [[] for _ in range(3)]
    names = map(str, count())

    def send(url, queue, flowing):
        with suppress(OSError, HTTPException):
            while True:
                queue += traced_turn(next(names), 10) if len(queue) < 3 else []
                urlopen(Request(url, as_protobuf(queue[:3]), {"Content-Type": PROTOBUF})).read()
                acknowledged.extend(queue[:3])
                del queue[:3]
                flowing.set()

    for _ in range(int(os.environ.get("KILLS", 3))):
        with receiver() as process:
            flowing = threading.Event()
            senders = [threading.Thread(target=send, args=(process.url, queue, flowing)) for queue in unsent]
            for sender in senders:
                sender.start()
            assert flowing.wait(60)
            threading.Event().wait(rng.random() * 0.8)
        for sender in senders:
            sender.join()

    held = {tuple(row) for row in workspace.sql("SELECT trace_id, span_id FROM spans").values}
    assert {(hex_id(one["trace_id"]), hex_id(one["span_id"], 16)) for one in acknowledged} <= held, seed
    listed = workspace.transcripts().set_index("source_id")
    whole = listed.loc[[hex_id(one["trace_id"]) for one in acknowledged if not one["parent_span_id"]]]
    assert listed.index.is_unique and len(whole)
    assert {tuple(row) for row in whole[["steps", "tool_results", "running"]].values} == {(3, 1, False)}, seed


def test_a_busy_port_and_a_wrong_quiet_time_say_what_to_do(cli, server):
    assert "Choose another --port" in cli("receive", "--port", server.server_port, code=2).stderr
    assert "quiet time" in cli("receive", "--port", 0, "--quiet-seconds", 0, code=2).stderr
