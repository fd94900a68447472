"""Timing whole commands, and the memory of their largest process."""

import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil

STEPMARK = (sys.executable, "-m", "stepmark")


def measure(*command, **options):
    """Seconds, and the peak resident megabytes of any one process in the command's tree."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options)
    while True:
        with suppress(psutil.TimeoutExpired):
            code = process.wait(0.2 if peak else 0.01)
            break
        with suppress(psutil.Error):
            peak = max(peak, *(one.memory_info().rss for one in (process, *process.children(recursive=True))))
    if code not in (0, 1):
        raise SystemExit(f"{command} exited with {code}")
    return time.perf_counter() - started, peak / 1e6


def processor_seconds():
    """Used so far by the commands that have ended, and by their workers."""
    times = os.times()
    return times.children_user + times.children_system


def megabytes(path):
    return sum(file.stat().st_size for file in ([path] if path.is_file() else path.rglob("*"))) / 1e6
