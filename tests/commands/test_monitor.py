"""A traced agent, the receiver, a monitor and a webhook, each as its user runs it."""

import os
import signal
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

import pytest

from builders import code_blocks, start, wait_until
from scripted_server import Broken, ScriptedServer, chat
from watched import define, grader, runs

PROVIDER, *RECIPES = code_blocks("docs/live-traces.md", "python")
(LOGGED,) = (recipe for recipe in RECIPES if "LoggerProvider" in recipe)
AGENT = f"""
import sys
from openai import OpenAI
{PROVIDER}
{LOGGED.partition("with provider")[0]}
client = OpenAI()
for number in range(int(sys.argv[1])):
    with provider.get_tracer("agent").start_as_current_span("task"):
        client.chat.completions.create(model="m", messages=[{{"role": "user", "content": f"Refund order {{number}}."}}])
"""


@pytest.mark.no_file_yet
def test_an_agent_under_the_official_instrumentation_goes_bad_and_one_webhook_arrives(workspace, server):
    server.script = grader
    with ScriptedServer() as model, ScriptedServer() as hook:
        hook.script = lambda request: "ok"
        define(max_fail_rate=0.1, daily_usd=5, webhook=f"{hook.url}/hook")
        with start("receive", "--port", 0, stdout=subprocess.PIPE) as process:
            try:
                printed = [*takewhile(lambda line: "Ctrl-C" not in line, process.stdout)][2:]
                env = os.environ | dict(
                    line.removeprefix("export ").strip().split("=", 1) for line in printed
                )
                env |= {
                    "OPENAI_BASE_URL": model.url,
                    "OPENAI_API_KEY": "test-key",
                    "OTEL_SERVICE_NAME": "support",
                }
                env["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "EVENT_ONLY"

                def run_agent(says, graded_in_all):
                    model.script = lambda request: chat(says)
                    subprocess.run([sys.executable, "-c", AGENT, "40"], env=env, check=True)
                    wait_until(lambda: len(workspace.sql("FROM monitor_results")) == graded_in_all)

                run_agent("Refunded.", 40)
                assert hook.requests == []
                run_agent("BAD:refused to help", 80)
                wait_until(lambda: hook.requests)
                process.send_signal(signal.SIGTERM)
                assert process.wait() == 0
            finally:
                process.kill()
        (status,) = workspace.monitor_once()

    (sent,) = hook.requests
    assert (sent["alarm"]["kind"], sent["alarm"]["cause"]["name"]) == ("above_limit", "refused")
    assert (status.state, status.graded, status.rates[0].fail_rate.value) == ("alarm", 80, 0.5)
    assert status.spent_today_usd <= 5


def test_a_provider_that_hangs_holds_up_neither_the_checks_nor_the_stop(workspace, server):
    server.script = lambda request: Broken("hang", {})
    define()

    with start("monitor", stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            workspace.ingest(list(runs(1)), run="support")
            wait_until(lambda: server.requests)
            workspace.ingest(list(runs(5)), run="support")
            wait_until(lambda: len(workspace.verdicts(criterion="no_repeated_call")) == 6)
            process.send_signal(signal.SIGTERM)
            assert process.wait() == 0
        finally:
            process.kill()

    assert len(server.requests) == 1


def test_the_manual_s_monitor_runs_alone_until_it_is_stopped(workspace, server):
    server.script = grader
    Path("stepmark.toml").write_text(code_blocks("docs/monitoring.md", "toml")[0].partition("webhook")[0])

    with start("monitor", stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == "stepmark is monitoring: support\n"
            workspace.ingest(list(runs(50)), run="support")
            wait_until(lambda: len(workspace.sql("FROM monitor_results")))
            process.send_signal(signal.SIGTERM)
            assert process.wait() == 0
        finally:
            process.kill()

    assert 0 < len(server.requests) < 25
