"""Telling that a reader which accepted a file has not understood it.

That shows when most steps come out empty, most of the text is left out, or no call has a result although the file
seems to hold results. `--format` stores such a reading anyway, with a warning, unless every step is empty.
"""

from collections.abc import Sequence
from itertools import pairwise

from stepmark_core.model.transcript import Transcript
from stepmark_core.text import plural
from stepmark_ingest.files.records import Records

ENOUGH_CHARS = 100


def why_hollow(opening: Sequence[Transcript], records: Records) -> str | None:
    """Judged by a file's opening transcripts, and by what was passed over on the way to them."""
    steps = [step for transcript in opening for step in transcript.steps]
    unread = [*records.unread.values(), records.skipped]
    lost = sum(kind.chars for kind in unread)
    first = next(
        (f" The first unread part is a {what}, at {kind.first}." for what, kind in records.unread.items()), ""
    )
    empty = sum(step.is_empty() for step in steps)
    if steps and empty > len(steps) / 2 and (empty == len(steps) or records.unread):
        return f"{empty:,} of its {plural(len(steps), 'step')} would be empty.{first}"
    is_much = lost > ENOUGH_CHARS and sum(kind.count for kind in unread if kind.chars) >= len(steps) / 2
    if is_much and lost > sum(transcript.chars() for transcript in opening):
        return f"most of its text would be left out.{first}"
    calls = [call for step in steps for call in step.calls]
    if calls and not any(call.result for call in calls) and not opening[0].omits_results():
        # Some agents record no results at all, but then one reply follows another.
        after = [later for one in opening for step, later in pairwise(one.steps) if step.calls]
        answers = [step for step in after if step.role != "agent" or (step.speaker and not step.calls)]
        if len(answers) > len(after) / 2 and (len(answers) > 2 or any(step.raw for step in answers)):
            return f"none of its {plural(len(calls), 'tool call')} would have a result, though it seems to hold them."
    return None
