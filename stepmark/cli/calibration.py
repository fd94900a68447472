"""Commands for labels, agreement and the report."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option, Typer

import stepmark
from stepmark.cli import gate
from stepmark.cli.options import Db, Json, Run, Where
from stepmark.cli.output import note, print_json, problems, records, say, table
from stepmark_core.errors import UsageError
from stepmark_core.text import plural

if TYPE_CHECKING:
    from stepmark_calibration.measure.result import Calibration

app = Typer()
labels = Typer(help="Import and export reviewers' labels.", no_args_is_help=True)
app.add_typer(labels, name="labels")
app.add_typer(gate.app)


@labels.command("import")
def import_labels(
    file: Annotated[
        Path, Argument(help="CSV, JSONL or xlsx with transcript, criterion, rater, kind, verdict.")
    ],
    labels_only: Annotated[
        bool, Option("--labels-only", help="Accept items that have no transcript here.")
    ] = False,
    audit: Annotated[bool, Option("--audit", help="Declare the labels a random sample.")] = False,
    db: Db = None,
    json: Json = False,
) -> None:
    """Load labels, and verdicts made elsewhere. A file with a bad row is not imported at all."""
    result = stepmark.Workspace(db).import_labels(file, labels_only=labels_only, audit=audit)
    problems("Warning", result.warnings)
    problems("Error", result.errors)
    if json:
        print_json(result)
    elif result.errors:
        note("Nothing was imported.")
    else:
        say(result.summary())
    raise Exit(1 if result.errors else 0)


@labels.command("export")
def export_labels(
    file: Annotated[Path, Argument(help="A .csv or .jsonl file to write.")], db: Db = None, json: Json = False
) -> None:
    """Write the current labels to a file that `labels import` reads."""
    count = stepmark.Workspace(db).export_labels(file)
    if json:
        print_json({"exported": count, "errors": []})
    else:
        say(f"Wrote {plural(count, 'label')} to {file}.")


@app.command()
def audit(
    size: Annotated[int | None, Option(metavar="N", help="Draw this many, or extend the draw to it.")] = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed and transcripts give the same draw.")] = 0,
    sheet: Annotated[Path | None, Option(metavar="FILE", help="Write a .csv to fill in and import.")] = None,
    criterion: Annotated[list[str] | None, Option(metavar="ID", help="A criterion to be labelled.")] = None,
    grader: Annotated[
        str | None,
        Option(metavar="NAME", help="Draw more of this grader's rarer verdict on the first criterion."),
    ] = None,
    run: Run = None,
    where: Where = None,
    db: Db = None,
    json: Json = False,
) -> None:
    """Draw a random sample of transcripts to label. Without --size, list the audits."""
    if size is None:
        if sheet:
            raise UsageError("A sheet needs --size.")
        rows = records(stepmark.Workspace(db).audits(run=run, where=where))
        if json:
            print_json(rows)
        elif rows:
            table(
                list(rows[0]),
                ([*(row | {"conditions": ", ".join(row["conditions"])}).values()] for row in rows),
            )
        else:
            say("There is no audit yet. Draw one with `stepmark audit --size 50`.")
        return
    drawn = stepmark.Workspace(db).audit(
        size, run=run, where=where, seed=seed, sheet=sheet, criteria=criterion or (), grader=grader
    )
    if json:
        facts = {"audit_id": drawn.audit_id, "run": drawn.run, "seed": seed, "size": drawn.size}
        print_json(
            facts
            | {"conditions": drawn.conditions, "population": len(drawn.population), "sample": drawn.sample}
        )
    else:
        say(f"{drawn.audit_id} holds {drawn.size:,} of {plural(len(drawn.population), 'transcript')}.")
        if drawn.conditions:
            options = shlex.join(word for one in drawn.conditions for word in ("--where", one))
            say(f"Its labels count as an audit's when you select with: {options}")
        say(
            f"Fill in {sheet}, then import it."
            if sheet
            else "Label them on the Review page of `stepmark serve`."
        )


@app.command()
def calibrate(
    criterion: Annotated[str | None, Option(metavar="ID", help="Only this criterion.")] = None,
    grader: Annotated[str | None, Option(metavar="NAME", help="Only this grader.")] = None,
    precision: Annotated[
        float | None,
        Option(metavar="SHARE", help="The margin of error to aim for in the corrected rate. Default: 0.05."),
    ] = None,
    against: Annotated[
        Literal["labels", "score"] | None,
        Option(help="Default: the labels, or on task success, the recorded scores until there is a label."),
    ] = None,
    run: Run = None,
    where: Where = None,
    db: Db = None,
    json: Json = False,
) -> None:
    """Show how far each grader agrees with reviewers' labels, and whether it can be trusted."""
    from stepmark_reports.calibration import presentation

    found = stepmark.Workspace(db).calibrations(
        criterion=criterion, grader=grader, run=run, where=where, precision=precision, against=against
    )
    problems("Warning", found.warnings)
    if json:
        print_json(found.results)
        return
    if found.synthetic_runs:
        say(presentation.synthetic_sentence(found.synthetic_runs))
    if len(found.results) != 1:
        say("\n".join(presentation.conclusion(found.results)))
    for result in found.results:
        _print(result)


def _print(result: "Calibration") -> None:
    from stepmark_reports.calibration import presentation

    say(f"\n{result.criterion}, graded by {result.grader}")
    say(f"  {result.trust.sentence} {result.trust.next_step}")
    for card in presentation.agreement_cards(result) + presentation.rate_cards(result):
        if card.figure:
            target = card.target_text() and f", target {card.target_text()}"
            say(f"    {card.title:<20}{card.text():>22}  n = {card.figure.n:,}{target}")
        elif result.n:
            say(f"    {card.title:<20}{'–':>22}  {card.absent}")
    sentences = [
        presentation.counts_sentence(result),
        presentation.precision_sentence(result),
        result.reliability and result.reliability.sentence,
        result.version_change and result.version_change.sentence,
        *presentation.caveats(result),
    ]
    if result.trust.status == "not_trusted" and result.fail_recall:
        options = shlex.join(["--criterion", result.criterion, "--grader", result.grader])
        options += " --to score" if result.against == "score" else ""
        sentences.append(f"To improve it, for free: `stepmark align {options}`.")
    for sentence in filter(None, sentences):
        say(f"  {sentence}")


@app.command()
def report(
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A .html, .md, .json or .zip file to write.")
    ] = None,
    verify: Annotated[
        Path | None, Option(metavar="FILE.zip", help="Recompute a report's figures from the data in it.")
    ] = None,
    run: Run = None,
    where: Where = None,
    db: Db = None,
    json: Json = False,
) -> None:
    """Write the calibration report, or verify one."""
    if out is not None and verify is None:
        path = stepmark.Workspace(db).report(out, run=run, where=where)
        return print_json({"report": path}) if json else say(f"Wrote {path}.")
    if verify is None or out is not None:
        raise UsageError("Give either --out FILE or --verify FILE.zip.")
    result = stepmark.Workspace.verify_report(verify)
    problems("Warning", result.warnings)
    problems("Differs", result.differences)
    if json:
        print_json(result)
    elif result.verified:
        say(f"Verified: all {result.numbers:,} numbers in {verify} follow from its verdicts and labels.")
    else:
        say(f"Not verified: {verify} does not follow from its verdicts and labels.")
    raise Exit(0 if result.verified else 1)
