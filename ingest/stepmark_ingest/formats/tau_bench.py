"""tau-bench trajectories: OpenAI messages under `traj`, with a reward."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from stepmark_core.errors import InputError
from stepmark_core.model.transcript import Transcript
from stepmark_ingest.files.records import Records
from stepmark_ingest.messages.message_lists import read_envelope
from stepmark_ingest.values import dig, mapping, objects

# The model is only in the file's name: as the published files have it, or as the benchmark's runner writes it.
_MODEL = re.compile(r"(?:tool-calling|react|act|few-shot)-(.+)-\d\.\d+_range_.*|(.*\d.*)-(?:airline|retail)")


def recognises(head: Sequence[Any]) -> bool:
    return any("traj" in record and "task_id" in record for record in objects(head))


def read(records: Records) -> Iterator[Transcript]:
    named = _MODEL.fullmatch(records.source.path.stem)
    return records.each(lambda value: _transcript(value, named and (named[1] or named[2])))


def _transcript(value: Any, model: str | None) -> Transcript:
    record = dict(mapping(value))
    messages = record.pop("traj", None)
    if not isinstance(messages, list):
        raise InputError("it has no `traj` list")
    task = mapping(dig(record, "info", "task"))
    answer_key = {key: task[key] for key in ("actions", "outputs") if key in task}
    # When the agent crashes, the benchmark records the error, a reward of 0 and no messages.
    if crash := dig(record, "info", "error"):
        record["ended"] = "error"
        messages = messages or [{"role": "system", "content": crash}]
    return read_envelope({"model": model, "reference": answer_key or None, **record, "messages": messages})
