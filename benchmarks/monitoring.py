"""The receiver at 2,000 spans a second, with no monitor, with one that grades, and with one whose provider is down."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import stepmark
from benchmarks import receiving
from benchmarks.receiving import BATCH_SPANS, RATE, SECONDS, SENDERS

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from scripted_server import ScriptedServer, error, message

SETTINGS = '[monitors.all]\ncriteria = ["task_success"]\nsample = 0.2\ndaily_usd = 5\n'


def run(folder: Path):
    rng = random.Random(0)
    bodies = [receiving.bodies_of(rng, RATE * SECONDS // SENDERS) for _ in range(SENDERS)]
    for name, settings, reply in (
        ("no monitor", "", None),
        ("a monitor", SETTINGS, message()),
        ("a monitor whose provider is down", SETTINGS, error(503, headers={})),
    ):
        (config := folder / "stepmark.toml").write_text(settings)
        path = folder / f"monitor-{time.time_ns()}.duckdb"
        command = [sys.executable, "-m", "stepmark", "receive", "--db", path, "--port", "0"]
        with ScriptedServer() as model:
            model.script = lambda _, reply=reply: reply
            env = {
                "STEPMARK_CONFIG": str(config),
                "ANTHROPIC_BASE_URL": model.url,
                "ANTHROPIC_API_KEY": "unused",
            }
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | env) as server:
                try:
                    url = server.stdout.readline().split()[-1]
                    before = receiving.processor_seconds(server.pid)
                    seconds, latest = receiving.send(url, bodies, pause=BATCH_SPANS * SENDERS / RATE)
                    time.sleep(3)
                    after = receiving.processor_seconds(server.pid)
                finally:
                    server.terminate()
        receiving.check(path)
        with stepmark.Workspace(path) as workspace:
            sql = "SELECT count(checked_hash) AS checked, count(graded_hash) AS graded FROM monitored"
            checked, graded = workspace.sql(sql).iloc[0]
        own, reader = ((now - then) / SECONDS for now, then in zip(after, before, strict=True))
        yield (
            f"{RATE:,} spans a second, with {name}",
            f"{RATE * SECONDS / seconds:,.0f} a second, answered within {latest:.1f} s; {own:.2f} s of processor "
            f"time a second, and {reader:.2f} s in the reader; {checked:,} checked and {graded:,} graded",
            "",
            "answered within 5 s",
        )
