"""Starting a command without the seconds that its libraries take to load.

One process loads them, and forks for each command. The fork imports stepmark afresh and ends as any Python does.
"""

import atexit
import gc
import inspect
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from functools import cache
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path

LIBRARIES = """
anthropic duckdb genai_prices httpx2 jinja2 pandas plotly.graph_objects pyarrow.compute pyarrow.dataset scipy.special
streamlit typer uvicorn
"""
HUNG_SECONDS = 120

_asking = threading.RLock()


class Forked:
    """`python -m module arguments`, with as much of `subprocess.Popen` as the tests use. Its pipes carry text."""

    def __init__(self, module, *arguments, stdin=0, stdout=1, stderr=2, cwd=".", env=os.environ):
        self.returncode, self._pipes = None, {}
        stdout, stderr = (self._pipe() if one == subprocess.PIPE else one for one in (stdout, stderr))
        self.stdout, self.stderr = self._pipes.get(stdout), self._pipes.get(stderr)
        command = [module, *map(str, arguments)], Path(cwd).absolute(), dict(env)
        self.pid = _ask(command, stdin, stdout, stdout if stderr == subprocess.STDOUT else stderr)
        for written in self._pipes:
            os.close(written)

    def _pipe(self):
        read, written = os.pipe()
        self._pipes[written] = os.fdopen(read, encoding="utf-8")
        return written

    def poll(self):
        with _asking:
            if self.returncode is None:
                self.returncode = _ask(self.pid)
        return self.returncode

    def wait(self):
        deadline = time.monotonic() + HUNG_SECONDS
        while self.poll() is None:
            if time.monotonic() > deadline:
                self.kill()
                raise TimeoutError("The command did not end.")
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        with _asking:
            if self.poll() is None:
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pipe in self._pipes.values():
            pipe.close()
        self.wait()


def _ask(request, *streams):
    with _asking:
        parent = _parent()
        parent.send(request)
        for stream in streams:
            send_handle(parent, stream, None)
        return parent.recv()


@cache
def _parent():
    ours, theirs = Pipe()
    with theirs:
        process = subprocess.Popen(
            [sys.executable, __file__, str(theirs.fileno())], pass_fds=[theirs.fileno()]
        )
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours


def _fork_when_asked(tests):
    """It returns only in a fork. A request is a command to start, or the id of a process to poll."""
    while True:
        try:
            request = tests.recv()
        except EOFError:
            sys.exit()
        if isinstance(request, int):
            has_ended, status = os.waitpid(request, os.WNOHANG)
            tests.send(os.waitstatus_to_exitcode(status) if has_ended else None)
            continue
        streams = [recv_handle(tests) for _ in range(3)]
        if pid := os.fork():
            tests.send(pid)
        for number, stream in enumerate(streams):
            if not pid:
                os.dup2(stream, number)
            os.close(stream)
        if not pid:
            return request


if __name__ == "__main__":
    gc.disable()
    for library in LIBRARIES.split():
        import_module(library)
    inspect.stack()  # Streamlit calls it for its first page, and it is slow only the first time.
    gc.freeze()
    gc.enable()
    with Connection(int(sys.argv[1])) as connection:
        sys.argv, folder, environment = _fork_when_asked(connection)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.stdin, sys.stdout = os.fdopen(0, closefd=False), os.fdopen(1, "w", closefd=False)
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace", closefd=False)
    # Python leaves Ctrl-C ignored if the tests run in the background.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
