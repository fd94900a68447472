"""Writes of every kind, in a random order. Run as a program, it makes them until it is killed."""

import random
import sys
import warnings
from itertools import count

from agent_logs import traced_turn
from builders import add, agent, label_file, refund, user
from exports import as_json
from judged import store_of, word
from stepmark import StepmarkError, Workspace
from stepmark_core.model.verdict import Item, Scored, Unscored, Verdict
from stepmark_core.store.queries import rubrics
from stepmark_core.store.tables.verdicts import restore_verdicts, retire, save_verdicts
from stepmark_ingest.live.export_requests import TRACES
from stepmark_services.receiving import Receiver

RUNS = ("a", "b", "c")


def write(workspace, rng):
    store, run = store_of(workspace), rng.choice(RUNS)
    ids = store.column("SELECT transcript_id FROM transcripts ORDER BY 1")

    def ingest():
        records = [
            refund(f"t{n}", rng.choice(["ok", "Error: no"]) if n > 3 else "ok", score=n % 2)
            for n in rng.sample(range(8), 3)
        ]
        for record in records:
            record["messages"] += [user("More."), agent("Here.")] * rng.randrange(3)
        add(workspace, *records, run=run)

    def judge():
        versions = [None, "only tried", *rubrics.saved_versions(store, "ok")]
        answers = [Scored("pass"), Scored("fail"), Unscored("refused", "No.")]
        made = [
            Verdict(
                item=Item(rng.choice(ids[:6])),
                criterion="ok",
                criterion_version=rng.choice(versions),
                grader=rng.choice("xy"),
                answer=rng.choice(answers),
                key="k",
                content_hash=rng.choice([None, None, None, "grown since"]),
            )
            for _ in range(rng.choice([1, 1, 6]))
        ]
        save_verdicts(store, made)

    def receive():
        spans = traced_turn(str(rng.random()), 10)[: rng.choice([2, None])]
        with Receiver(store, quiet_seconds=300, tell=str) as receiver:
            receiver.receive(as_json(spans, {"stepmark.run": run}), TRACES, is_json=True, is_compressed=False)

    def restore():
        seqs = store.column("SELECT seq FROM verdicts ORDER BY 1")
        restore_verdicts(store, rng.sample(seqs, min(2, len(seqs))))

    others = [
        *[judge] * 4,
        restore,
        *[receive] * 2,
        lambda: word(workspace, rng.choice(["One?", "Two?", "Three?"])),
        lambda: retire(store, "seq % 3 = $rest AND grader = 'x'", rest=rng.randrange(3)),
        lambda: workspace.grade("checks", run=run),
        lambda: workspace.diagnose(run=run),
        lambda: workspace.import_labels(
            label_file(f"{rng.choice(ids)},ok,r1,{rng.choice(['human', 'model'])},fail")
        ),
        lambda: workspace.delete_run(run, with_labels=True),
        lambda: workspace.rename_run(run, rng.choice(RUNS)),
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            rng.choice([ingest, ingest, *others] if ids else [ingest])()
        except StepmarkError as error:
            assert "run" in str(error).lower()


if __name__ == "__main__":
    rng, workspace = random.Random(int(sys.argv[1])), Workspace()
    for number in count():
        write(workspace, rng)
        print(number, flush=True)
