"""The command that puts an open question to the transcripts."""

import shlex
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option, Typer

import stepmark
from stepmark.cli.grading import Batch, Concurrency, DryRun, MaxCost, NoMask
from stepmark.cli.options import Db, Json, Run, Where, passed_on
from stepmark.cli.output import note, print_json, records, say, show, table
from stepmark.cli.spending import Yes, attended, confirm_cost, should_ask
from stepmark_core.errors import UsageError
from stepmark_core.model.finding import SAMPLE, Finding

if TYPE_CHECKING:
    from stepmark_services.asking import AskResult

app = Typer()


@app.command()
def ask(
    context: Context,
    question: Annotated[
        str | None,
        Argument(
            metavar="QUESTION", help="A sentence in quotes, or a question's id. Without one, they are listed."
        ),
    ] = None,
    name: Annotated[
        str | None,
        Option(metavar="ID", help="Its id as a criterion. That of an earlier question rewords it."),
    ] = None,
    sample: Annotated[
        int | None, Option(metavar="N", help=f"Read N transcripts, drawn at random. Default: {SAMPLE}.")
    ] = None,
    read_all: Annotated[
        bool, Option("--all", help="Read them all. What was read before is not paid for again.")
    ] = False,
    reasoning: Annotated[
        bool, Option("--reasoning", help="Let the grader see the agent's reasoning.")
    ] = False,
    track: Annotated[
        bool, Option("--track", help="Show the question on the Overview and on Compare.")
    ] = False,
    grader: Annotated[
        str | None,
        Option(metavar="PROVIDER/MODEL", help="Default: the one that has been reading, else Claude Sonnet."),
    ] = None,
    run: Run = None,
    where: Where = None,
    concurrency: Concurrency = 8,
    max_cost: MaxCost = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    batch: Batch = False,
    no_mask: NoMask = False,
    db: Db = None,
    json: Json = False,
) -> None:
    """Ask the transcripts a question, and get findings with quotes and a rate. It calls a model, and costs money."""
    workspace = stepmark.Workspace(db)
    if question is None:
        _list(workspace, json=json)
        return
    if read_all and sample is not None:
        raise UsageError("Give --sample or --all, and not both.")
    ask = partial(
        workspace.ask,
        **passed_on(context, "sample", "read_all", "track", "no_mask"),
        sample=None if read_all else SAMPLE if sample is None else sample,
        mask_secrets=not no_mask,
    )
    if should_ask(context):
        confirm_cost(context, partial(ask, dry_run=True))
    elif not dry_run and (estimate := ask(dry_run=True)).requests:
        note(estimate.spending())
    result = attended("Reading", partial(ask, on_finding=_tell), saved="What was read is saved")
    if track and not dry_run:
        workspace.track(result.criterion)
    if json:
        print_json(result)
    elif dry_run:
        say(result.spending())
    else:
        _show(result, context)
    raise Exit(1 if result.unfinished else 0)


def _tell(found: Finding) -> None:
    from stepmark_reports.answers import example

    shown = example(found)
    note(f"Found: {shown.heading}\n  {shown.note}")


def _show(result: "AskResult", context: Context) -> None:
    from stepmark_reports import answers

    show(answers.layout(result, examples=1, lone=result.ungrouped_examples))
    say("")
    if result.changes:
        say(answers.agreement(result.changes))
        for before, after in result.changes:
            if before.verdict != after.verdict:
                say(
                    f"  {after.transcript_id} was {answers.said_by(before)}, and is now {answers.said_by(after)}."
                )
    say(f"Sent {result.spending()}")
    if result.found:
        say(f"To select the findings in another command: --where verdict.{result.criterion}=found")
    if result.rest:
        given = {**context.params, "where": None}
        same = [f"--{name}={given[name]}" for name in ("grader", "run", "db") if given[name]]
        same += [f"--where={one}" for one in context.params["where"] or ()]
        command = shlex.join(["stepmark", "ask", result.criterion, "--all", *same])
        say(f"To read the other {result.transcripts - result.read:,}, for {result.rest.price()}: {command}")


def _list(workspace: "stepmark.Workspace", *, json: bool) -> None:
    from stepmark_services.asking import ready_made

    rows = [one | {"is_asked": True} for one in records(workspace.questions())]
    rows += [
        {"criterion": one.id, "question": one.question, "is_tracked": False, "is_asked": False}
        for one in ready_made().values()
        if all(row["criterion"] != one.id for row in rows)
    ]
    if json:
        print_json(rows)
        return
    states = (
        "tracked" if one["is_tracked"] else "asked" if one["is_asked"] else "ready-made" for one in rows
    )
    table(
        ["id", "", "question"],
        ([one["criterion"], state, one["question"]] for one, state in zip(rows, states, strict=True)),
    )
    say('\nAsk one by its id, or type your own: stepmark ask "Did the agent skip part of the request?"')
