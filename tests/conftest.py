import gc
import os
import shutil
import subprocess
import sys

import pytest

from builders import built_once, isolate, run_forked, run_here
from scripted_server import ScriptedServer
from stepmark import Workspace
from stepmark_core.store import Store

gc.set_threshold(100_000)  # As the command line does.


def pytest_xdist_auto_num_workers():
    """One more than the cores, since tests often wait for a browser, a server or a lock."""
    return (os.cpu_count() or 1) + 1


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)


@pytest.fixture(scope="session")
def empty_file(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("empty") / "stepmark.duckdb")
    store.create()
    store.close()
    return store.path


@pytest.fixture
def workspace(request, tmp_path, empty_file):
    """Its empty tables are copied, since making them costs as much as many a test does."""
    with Workspace(tmp_path / "stepmark.duckdb") as workspace:
        if not request.node.get_closest_marker("no_file_yet"):
            shutil.copyfile(empty_file, workspace.path)
        yield workspace


@pytest.fixture
@built_once
def samples(workspace):
    workspace.load_samples()


@pytest.fixture
def server(monkeypatch):
    with ScriptedServer() as server:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "test-key")
        yield server


@pytest.fixture
def cli():
    """Run a command in the test's folder, and check its exit code.

    It runs in this process, which saves a second or two of imports. Where the process is the point,
    `process=True` forks one. Any option of `subprocess.run` starts a new Python.
    """

    def run(*arguments, code=0, input="", process=False, **options):
        words = list(map(str, arguments))
        if options:
            command = [sys.executable, "-m", "stepmark", *words]
            done = subprocess.run(command, input=input, capture_output=True, encoding="utf-8", **options)
        else:
            done = (run_forked if process else run_here)(words, input)
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback (most" not in done.stderr
        return done

    return run
