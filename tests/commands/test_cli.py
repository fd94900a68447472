import json
import os
import re
import subprocess
import sys
from pathlib import Path

import typer.main

from builders import label_file, refund, write_jsonl
from scripted_server import message
from stepmark.cli import app


def test_the_main_job(cli, server):
    def run(*arguments):
        return json.loads(cli(*arguments, "--db", "my évals.duckdb", "--json").stdout)

    write_jsonl("a.jsonl", [refund("a", score=0, task="t"), refund("b", "ok", score=1, task="t")])

    assert (
        run("ingest", "a.jsonl").items() >= {"added": 2, "updated": 0, "unchanged": 0, "errors": []}.items()
    )
    assert (
        run("stats").items() >= {"passed": 1, "input_tokens": None, "pass_at_k": {"1": 0.5, "2": 1.0}}.items()
    )
    assert run("grade", "--rubric", "default").items() >= {"requests": 8, "scored": 8, "reused": 0}.items()
    labels = label_file("a,task_success,r1,human,fail", "b,task_success,r1,human,pass")
    assert run("labels", "import", labels)["imported"] == run("labels", "export", "out.csv")["exported"] == 2
    (calibration,) = run("calibrate", "--criterion", "task_success")
    assert (calibration["n"], calibration["accuracy"]["value"]) == (2, 0.5)
    assert "task_success" in Path(run("report", "--out", "report.html")["report"]).read_text("utf-8")
    assert run("sql", "SELECT sum(steps) AS n, 1.5 AS x FROM transcripts") == [{"n": 6, "x": 1.5}]


def test_exit_codes_and_messages(cli, server):
    write_jsonl("a.jsonl", [refund()])
    server.script = lambda request: message(stop_reason="refusal")

    assert "no workspace" in cli("stats", code=1).stderr
    assert "missing.json: No such file" in cli("ingest", "a.jsonl", "missing.json", code=1).stderr
    assert "no run named 'x'" in cli("stats", "--run", "x", code=2).stderr
    assert "4 unscored" in cli("grade", "--rubric", "default", code=1).stdout
    assert ".html" in cli("report", "--out", "r.pdf", code=2).stderr


def test_transcript_text_cannot_drive_the_terminal(cli):
    cli("ingest", write_jsonl("a.jsonl", [refund(result="\x1b[2J[bold]x[/bold]")]))

    assert "\ufffd[2J[bold]x[/bold]" in cli("sql", "SELECT result FROM tool_calls").stdout


def test_output_in_a_narrow_encoding_loses_characters_and_not_the_command(cli):
    narrow = os.environ | {"PYTHONIOENCODING": "ascii"}

    assert "Runs: ??" in cli("ingest", write_jsonl("a.jsonl", [refund()]), "--run", "評価", env=narrow).stdout
    assert "??" in cli("runs", env=narrow).stdout


def test_help_and_ingest_load_no_library_that_they_do_not_use():
    write_jsonl("a.jsonl", [refund()])
    for arguments in (["--help"], ["ingest", "a.jsonl"]):
        command = [sys.executable, "-X", "importtime", "-m", "stepmark", *arguments]
        imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()

        assert "typer" in imported
        assert not {"streamlit", "anthropic", "openai", "scipy.special"} & set(imported)


def test_help_lists_every_command_once_and_in_whole_sentences(cli):
    shown = cli("--help").stdout.partition("Start here:")[2]

    listed = re.findall(r"^  (\w+) +[A-Z].*\w\.$", shown, re.MULTILINE)

    assert sorted(listed) == sorted(typer.main.get_command(app).commands) and listed[0] == "demo"
