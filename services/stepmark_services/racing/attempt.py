"""One agent's one round: its command, its changes, then the checks. All that they produce goes in a folder."""

import shutil
import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from stepmark_core.errors import InputError
from stepmark_core.processes import run_command
from stepmark_services import files
from stepmark_services.racing.result import CheckRun, Ending, Round
from stepmark_services.racing.worktree import Changes, Worktree, environment

CHECK_OUTPUT_BYTES = 6000
PATCH = "changes.patch"
OUTPUT = "output.txt"


class Attempt(Struct, frozen=True, kw_only=True):
    round: Round
    prompt: str
    started_at: datetime
    stdout: bytes
    stderr: bytes
    patch: bytes


class Course(Struct, frozen=True, kw_only=True):
    """What is the same for every agent."""

    checks: Sequence[str]
    timeout_seconds: float
    check_timeout_seconds: float
    stop: threading.Event


def attempt(
    course: Course, worktree: Worktree, command: str, prompt: str, *, number: int, folder: Path
) -> Attempt:
    files.write(folder / "prompt.txt", prompt.encode())
    # The agent's copy is far from the race's folder, where the others' patches are.
    given = files.write(worktree.path.parent.with_name("prompt.txt"), prompt.encode())
    started_at = datetime.now(UTC)
    done = run_command(
        command,
        stdin=prompt.encode(),
        timeout_seconds=course.timeout_seconds,
        folder=worktree.path,
        environment=environment(STEPMARK_PROMPT_FILE=str(given), STEPMARK_ROUND=str(number)),
        stop=course.stop,
    )
    files.write(folder / OUTPUT, done.stdout)
    files.write(folder / "errors.txt", done.stderr)
    ended: Ending = "timed_out" if done.exit_code is None else "crashed" if done.exit_code else "finished"
    round_ = Round(
        number=number, ended=ended, exit_code=done.exit_code, seconds=done.seconds, folder=str(folder)
    )
    changes = Changes()
    try:
        changes = worktree.collect()
        round_.problem = changes.problem
        files.write(folder / PATCH, changes.patch)
        if changes.tampered:
            round_.tampered = changes.tampered
            files.write(folder / "protected.patch", changes.tampering)
        if not course.stop.is_set():
            round_.checks = _checks(course, worktree.fresh_copy(f"checks-{number}"), folder)
    except (InputError, OSError) as error:
        round_.problem = str(error)
    if course.stop.is_set() and len(round_.checks) < len(course.checks):
        round_.ended = "interrupted"
    return Attempt(
        round=round_,
        prompt=prompt,
        started_at=started_at,
        stdout=done.stdout,
        stderr=done.stderr,
        patch=changes.patch,
    )


def both_ends(data: bytes, size: int) -> str:
    if len(data) > size:
        notice = f"\n[{len(data) - size:,} bytes are not shown]\n".encode()
        data = data[: size // 4] + notice + data[size // 4 - size :]
    return data.decode(errors="replace")


def _checks(course: Course, copy: Path, folder: Path) -> list[CheckRun]:
    checks = []
    for number, command in enumerate(course.checks, 1):
        done = run_command(
            command,
            timeout_seconds=course.check_timeout_seconds,
            folder=copy,
            environment=environment(),
            stop=course.stop,
        )
        if done.exit_code is None and course.stop.is_set():
            break
        files.write(folder / f"check-{number}.txt", output := done.stdout + done.stderr)
        checks.append(
            CheckRun(
                command=command,
                passed=done.exit_code == 0,
                exit_code=done.exit_code,
                seconds=done.seconds,
                output=both_ends(output, CHECK_OUTPUT_BYTES),
            )
        )
    shutil.rmtree(copy, ignore_errors=True)
    return checks
