"""Sending requests through Message Batches, at half price. A submitted batch outlives the process."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from stepmark_core.errors import GraderError, UsageError
from stepmark_core.model.verdict import Unscored
from stepmark_core.parallel import batched
from stepmark_core.store import Store
from stepmark_core.store.tables import replies
from stepmark_graders.prompting import fitting
from stepmark_graders.sending.budget import Budget, worst_case
from stepmark_graders.sending.live import NotSent, Request, Spending
from stepmark_graders.sending.models import Model
from stepmark_graders.sending.providers import Busy, Completion

if TYPE_CHECKING:
    from stepmark_graders.sending.providers.anthropic import Client

DISCOUNT = 0.5
MAX_REQUESTS = 10_000
MAX_BYTES = 100 * 2**20
"""Well under the API's 256 MB, since JSON escapes and block framing add to it."""
MAX_POLL_SECONDS = 60
MAX_FAILED_POLLS = 10


def refuse_if_open(store: Store, models: Sequence[Model]) -> None:
    for model in models:
        for batch in replies.open_batches(store, model.identity):
            raise UsageError(
                f"The batch {batch.batch_id} for {batch.grader} is yet to be collected, and its requests "
                "would be paid for twice. Run `stepmark grade` with --batch."
            )


class Batches:
    """Requests are gathered in a pass over the work. The next pass finds their replies in the workspace."""

    def __init__(
        self,
        store: Store,
        models: Sequence[Model],
        budget: Budget,
        stop: threading.Event,
        say: Callable[[str], None],
    ) -> None:
        from stepmark_graders.sending.providers.anthropic import Client

        if others := [model.name for model in models if model.provider != "anthropic"]:
            raise UsageError(
                f"--batch needs Anthropic's Message Batches, and {others[0]} is served by another API."
            )
        self.spending = Spending()
        self._store, self._budget, self._stop, self._say = store, budget, stop, say
        self._clients = {model: Client(model) for model in models}
        self._gathered: dict[Model, dict[str, Request]] = defaultdict(dict)
        self._submitted: dict[str, list[str]] = {}
        self._reserved: list[float] = []
        self._held_back: set[str] = set()

    def send(self, request: Request) -> Completion:
        custom_id = f"{request.transcript_id}-{request.key}"
        if custom_id not in self._gathered[request.model]:
            most = (
                0.0
                if self._budget.limit_usd is None
                else worst_case(request.model, request.prompt) * DISCOUNT
            )
            if self._budget.reserve(most, wait=False):
                self._reserved.append(most)
                self._gathered[request.model][custom_id] = request
            else:
                self._held_back.add(custom_id)
        raise NotSent

    def submit(self) -> bool:
        """Whether there was anything to submit."""
        gathered, self._gathered = self._gathered, defaultdict(dict)
        if self._held_back and any(gathered.values()):
            self._say(
                f"The cost limit holds {len(self._held_back):,} requests back for later batches, "
                "since each reserves its worst case. A higher limit needs fewer batches."
            )
        self._held_back.clear()
        # On another thread, so that Ctrl-C cannot come between making a batch and recording it.
        with ThreadPoolExecutor(1) as thread:
            for model, requests in gathered.items():
                for part in batched(
                    requests.items(), MAX_BYTES, lambda one: fitting.size(one[1].prompt.texts)
                ):
                    for chunk in batched(part, MAX_REQUESTS):
                        thread.submit(self._submit, model, dict(chunk)).result()
        return any(gathered.values())

    def _submit(self, model: Model, chunk: dict[str, Request]) -> None:
        batch_id = self._clients[model].submit_batch({id_: request.prompt for id_, request in chunk.items()})
        grader = next(iter(chunk.values())).grader
        replies.open_batch(self._store, batch_id, grader=grader, settings=model.identity, requests=len(chunk))
        self._submitted[batch_id] = list(chunk)

    def collect(self) -> None:
        """Wait for every open batch of these models, whichever run submitted it."""
        for model, client in self._clients.items():
            for batch in replies.open_batches(self._store, model.identity):
                self._say(
                    f"Waiting for the batch {batch.batch_id} of {batch.requests:,} requests. "
                    "It is safe to stop: the same command picks it up again."
                )
                if (results := self._wait(client, batch.batch_id)) is None:
                    continue
                self._save(model, batch.batch_id, results)
                if not results:
                    raise GraderError(
                        f"The server has no results for the batch {batch.batch_id}: it is too old, or was "
                        "made with another account's key. Running this again pays for its requests anew."
                    )
        while self._reserved:
            self._budget.settle(self._reserved.pop(), 0.0)

    def _wait(self, client: "Client", batch_id: str) -> dict[str, Completion] | None:
        """None if the run is stopped first."""
        pause, failures = 0.25, 0
        while not isinstance(results := client.batch_results(batch_id), dict):
            failures = failures + 1 if results else 0
            if isinstance(results, Busy) and failures == MAX_FAILED_POLLS:
                raise GraderError(
                    f"Cannot collect the batch {batch_id}: {results.detail} Run the same command again to go on."
                )
            if self._stop.wait(pause):
                return None
            pause = min(pause * 2, MAX_POLL_SECONDS)
        return results

    def _save(self, model: Model, batch_id: str, results: dict[str, Completion]) -> None:
        missing = Completion(
            failure=Unscored("provider_error", "The batch's results do not include this request.")
        )
        rows = []
        for custom_id, completion in (
            dict.fromkeys(self._submitted.get(batch_id, ()), missing) | results
        ).items():
            cost = model.cost_usd(completion.usage)
            completion = replace(completion, cost_usd=cost and cost * DISCOUNT)
            self.spending.add(completion)
            self._budget.settle(None, completion.cost_usd or 0.0)
            transcript_id, _, key = str(custom_id).rpartition("-")
            rows.append((transcript_id, key, msgspec.json.encode(completion).decode()))
        with self._store.transaction():
            replies.save(self._store, rows)
            replies.close_batch(self._store, batch_id)
