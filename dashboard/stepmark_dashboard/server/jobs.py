"""Grading in the background. A job belongs to the server, so it outlives the tab that started it."""

import logging
import threading
from collections.abc import Callable

from msgspec.structs import replace

from stepmark_core.errors import StepmarkError, UsageError
from stepmark_core.model.account import Account
from stepmark_core.model.criterion import Rubric
from stepmark_core.store import Store
from stepmark_graders.run.options import Options
from stepmark_graders.run.result import Status
from stepmark_services.grading import grade

Work = Callable[[Store, Rubric, Options], Account | None]
"""Grading, or other paid work that stores its own result."""
GRADING = "Grading with"


class Job:
    def __init__(self, store: Store, rubric: Rubric, options: Options, work: Work, doing: str) -> None:
        self.rubric, self.options, self._work, self.doing = rubric, options, work, doing
        self.is_grading = work is grade
        self.status = Status()
        self.notice: str | None = None
        """What it is waiting for, until it moves on."""
        self.result: Account | None = None
        self.error: str | None = None
        self.cancelled = False
        self._thread = threading.Thread(target=self._run, args=(store,), daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    @property
    def title(self) -> str:
        """Its rubric, and its grader if it needs one."""
        needs_model = self.options.asked_of(self.rubric).needs_model
        return f"{self.rubric.name} by {', '.join(self.options.graders)}" if needs_model else self.rubric.name

    def cancel(self) -> None:
        self.cancelled = True
        self.options.stop.set()

    def _run(self, store: Store) -> None:
        try:
            watched = replace(self.options, on_status=self._advance, on_notice=self._tell)
            self.result = self._work(store, self.rubric, watched)
        except StepmarkError as error:
            self.error = str(error)
        except Exception:
            logging.getLogger("stepmark").exception("Grading failed")
            self.error = (
                "Grading stopped on an error, which the server's log has. The verdicts so far are saved."
            )

    def _advance(self, status: Status) -> None:
        if status.done != self.status.done:
            self.notice = None
        self.status = status

    def _tell(self, notice: str) -> None:
        self.notice = notice


_latest: dict[object, Job] = {}
_starting = threading.Lock()


def latest(store: Store) -> Job | None:
    return _latest.get(store.path)


def require_idle(store: Store) -> None:
    """One at a time, since the page follows one."""
    if (job := latest(store)) and job.is_running:
        raise UsageError("A grading job is already running. Let it finish, or cancel it.")


def start(
    store: Store, rubric: Rubric, options: Options, work: Work = grade, *, doing: str = GRADING
) -> None:
    """`doing` stands before the job's title, and tells a page whether the job is its own."""
    with _starting:
        require_idle(store)
        _latest[store.path] = Job(store, rubric, options, work, doing)
