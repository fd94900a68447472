"""A transcript with its sub-agents, as one record. A question is about what any of them did."""

from collections.abc import Sequence

from msgspec.structs import replace

from stepmark_core.model.transcript import Transcript
from stepmark_core.model.verdict import Quote


class Family:
    """The sub-agents' steps follow the transcript's own, and are numbered on from them."""

    def __init__(self, root: Transcript, subagents: Sequence[Transcript]) -> None:
        steps = list(root.steps)
        self._places: dict[int, tuple[str, int]] = {}
        for place, agent in enumerate((one for one in subagents if not one.is_side_call()), 1):
            started = (
                f", started at step {step.number}"
                for step in steps
                if any(call.subagent and call.subagent == agent.source_id for call in step.calls)
            )
            speaker = f"in sub-agent {place}{next(started, '')}"
            for step in agent.own_steps():
                steps.append(replace(step, number=len(steps) + 1, speaker=speaker))
                self._places[len(steps)] = agent.transcript_id, step.number
        self.transcript = replace(root, steps=tuple(steps)) if self._places else root

    def placed(self, quote: Quote) -> Quote:
        """A quote from the whole record, under the agent and the step that a reader will find it at."""
        agent, step = self._places.get(quote.step, (None, quote.step))
        return replace(quote, step=step, agent=agent)
