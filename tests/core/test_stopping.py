"""What is left when work is stopped from outside."""

import multiprocessing
import os
import signal
import subprocess
import sys

import psutil

from builders import wait_until
from stepmark_core import parallel


def python(code, **options):
    heeding = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    return subprocess.Popen(
        [sys.executable, "-c", f"{heeding}\n{code}"], stdout=subprocess.PIPE, text=True, **options
    )


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_worker_passes_over_ctrl_c_and_ends_with_its_parent():
    code = """
import os, time
from stepmark_core.parallel import processes
pool = processes()
print(pool.submit(os.getpid).result(), flush=True)
input()
list(pool.map(time.sleep, [0.1] * 4))
sleeping = [pool.submit(time.sleep, 600) for _ in range(os.cpu_count())]
print("unbroken", flush=True)
input()
"""
    with python(code, stdin=subprocess.PIPE) as parent:
        try:
            worker = psutil.Process(int(parent.stdout.readline()))
            worker.send_signal(signal.SIGINT)
            print(file=parent.stdin, flush=True)
            assert parent.stdout.readline() == "unbroken\n"
        finally:
            parent.kill()

        wait_until(lambda: has_ended(worker))


def test_a_worker_ends_if_its_parent_is_killed_while_it_starts():
    code = """
import os
from stepmark_core.parallel import processes
processes().submit(os.getpid)
print(flush=True)
input()
"""
    with python(code, stdin=subprocess.PIPE) as parent:
        parent.stdout.readline()
        children = psutil.Process(parent.pid).children()
        parent.kill()

    wait_until(lambda: all(map(has_ended, children)), seconds=parallel.IDLE_SECONDS)


def test_a_daemon_starts_no_workers(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    assert parallel.cores() == 4

    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert parallel.cores() == 1


def test_ctrl_c_in_a_query_is_an_interrupt_like_any_other():
    code = """
import os, threading
from stepmark_core.store import Store
store = Store()
store.create()
try:
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    # DuckDB does not always heed a signal within one endless query.
    while True:
        store.column("SELECT sum(hash(range)) FROM range(30000000)")
except KeyboardInterrupt:
    print(store.column("SELECT 'stopped'")[0])
"""
    with python(code) as process:
        assert process.communicate(timeout=60)[0] == "stopped\n"
