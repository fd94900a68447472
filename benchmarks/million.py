"""The pages of a million transcripts of ten steps: ten runs of 100,000, each checked and diagnosed."""

import random
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import stepmark
from benchmarks import browser, causes, receiving, synthetic
from benchmarks.commands import STEPMARK, measure

RUNS = 10
LABELS = 300
TABLE = "[data-testid=stDataFrame] canvas"
PAGES = (
    ("Overview", ["/"] * 5, TABLE, "under 1 s"),
    ("Causes", ["/causes"] * 5, "[data-testid=stText]", "under 1 s"),
    ("Calibration", ["/calibration"] * 5, TABLE, "under 1 s"),
    ("The list", ["/transcripts"] * 5, TABLE, "under 1 s"),
)
SENDING_SECONDS = 120


def run(folder):
    folder = folder / "million"
    if not (folder / "built").exists():
        yield from _build(folder)
    with stepmark.Workspace(folder / "stepmark.duckdb") as workspace:
        ids = workspace.sql("SELECT transcript_id FROM transcripts USING SAMPLE 5 ROWS (reservoir, 0)")
    with browser.dashboard(workspace.path) as page:
        empty = f"empty page: {browser.empty_page(page):.0f} ms"
        headline = browser.timed(page, ".st-key-headline", path="/")
        yield "The Overview's headline, at first", f"{headline:.0f} ms", empty, "under 3 s"
    with browser.dashboard(workspace.path) as page:
        for name, paths, selector, target in (
            *PAGES,
            (
                "A transcript",
                [f"/transcripts?transcript={id_}" for id_ in ids["transcript_id"]],
                ".step",
                "under 300 ms",
            ),
            (
                "A new search",
                [f"/transcripts?where=text={synthetic.COMMON_WORD[:n]}" for n in (3, 4, 5, 6)],
                TABLE,
                "under 2 s",
            ),
        ):
            first, later = browser.first_and_later(page, paths, selector)
            said = f"{later:.0f} ms; at first {first:.0f} ms"
            if len({*paths}) == 1:
                _label(workspace, ids["transcript_id"][0], name)
                said += f"; after a label {browser.first_and_later(page, paths[:1], selector)[0]:.0f} ms"
            yield f"{name}, a million transcripts", said, empty, target
        yield from _while_traces_arrive(page, empty)
    workspace.delete_run("agent")
    workspace.close()


def _while_traces_arrive(page, empty):
    """One batch of spans a second, to the dashboard's own port."""
    rng, spans = random.Random(0), receiving.BATCH_SPANS * SENDING_SECONDS // receiving.SENDERS
    bodies = [receiving.bodies_of(rng, spans) for _ in range(receiving.SENDERS)]
    url = page.evaluate("location.origin") + "/v1/traces"
    with ProcessPoolExecutor(1, get_context("spawn")) as other:
        sending = other.submit(receiving.send, url, bodies, receiving.SENDERS)
        page.wait_for_timeout(5000)
        for name, paths, selector, target in PAGES:
            first, later = browser.first_and_later(page, paths[:3], selector)
            assert not sending.done()
            yield f"{name}, while traces arrive", f"{later:.0f} ms; at first {first:.0f} ms", empty, target
        sending.result()


def _label(workspace, transcript_id, rater):
    """From another process than the dashboard's, and by a new rater, so that it is no repeat."""
    path = workspace.path.with_name("one.csv")
    row = f"{transcript_id},no_false_success,{rater} {time.time()},model-labelled,fail"
    path.write_text(f"transcript,criterion,rater,kind,verdict\n{row}\n")
    workspace.import_labels(path)
    workspace.close()


def _build(folder):
    folder.mkdir(exist_ok=True)
    rng, taken = random.Random(0), {}
    synthetic.write(folder / "a.jsonl", (causes.record(rng, number) for number in range(causes.SIZE)))
    for number in range(RUNS):
        for command in ("ingest a.jsonl", "grade --rubric checks", "diagnose"):
            arguments = (*command.split(), "--run", f"run-{number}")
            taken.setdefault(command, []).append(measure(*STEPMARK, *arguments, cwd=folder))
    for command, ((first, _), *_, (last, memory)) in taken.items():
        yield f"`{command}`, the last run", f"{last:.0f} s; {memory:.0f} MB", f"the first: {first:.0f} s", ""
    with stepmark.Workspace(folder / "stepmark.duckdb") as workspace:
        ids = workspace.sql(
            f"SELECT transcript_id FROM transcripts USING SAMPLE {LABELS} ROWS (reservoir, 1)"
        )
        rows = (
            f"{id_},no_false_success,script,model-labelled,{rng.choice(['pass', 'fail'])}\n"
            for id_ in ids["transcript_id"]
        )
        (folder / "labels.csv").write_text("transcript,criterion,rater,kind,verdict\n" + "".join(rows))
        workspace.import_labels(folder / "labels.csv", audit=True)
    (folder / "built").touch()
