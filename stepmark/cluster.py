"""Running on a Dask cluster. Workers parse files and call models; only this process writes."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from stepmark_core.errors import StepmarkError, UsageError

CONNECT_SECONDS = 10
MOST_TASKS = 1024
T = TypeVar("T")


class _Tasks(ThreadPoolExecutor):
    """A thread waits for each task. Dask's own executor fails a good result if its worker dies as it is fetched."""

    def __init__(self, client: Any) -> None:
        super().__init__(MOST_TASKS)
        self._client = client

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        # Dask would otherwise take two requests with the same arguments, such as repeats, for one.
        return super().submit(self._client.submit(fn, *args, pure=False, **kwargs).result)


@contextmanager
def executor_at(scheduler: str | None) -> Iterator[Executor | None]:
    if scheduler is None:
        yield None
        return
    try:
        import distributed
    except ImportError as error:
        raise UsageError("--scheduler needs Dask. Install stepmark with its `cluster` extra.") from error
    with ExitStack() as stack:
        try:
            client = stack.enter_context(
                distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
            )
            client.wait_for_workers(1, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise UsageError(f"There is no Dask scheduler with a worker at {scheduler}: {error}") from error
        try:
            yield _Tasks(client)
        except (distributed.KilledWorker, CancelledError) as error:
            raise StepmarkError(
                "The cluster lost the work. What is done is saved; run the command again."
            ) from error
