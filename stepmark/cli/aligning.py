"""Commands that improve a grader from the labels."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Exit, Option, Typer

import stepmark
from stepmark.cli.grading import Batch, Concurrency, DryRun, Graders, MaxCost, NoMask, Rubric
from stepmark.cli.options import Db, Json, Run, Where, passed_on
from stepmark.cli.output import Notices, print_json, progress, say, table
from stepmark.cli.spending import Yes, attended, confirm_cost

if TYPE_CHECKING:
    from stepmark_services.aligning import Alignment

DISAGREEMENTS_SHOWN = 20

app = Typer()
guidance = Typer(help="Accept or withdraw the guidance that `align` proposed.", no_args_is_help=True)
app.add_typer(guidance, name="guidance")
Name = Annotated[str, Argument(help="The --name that it was proposed under.")]


@app.command()
def align(
    context: Context,
    criterion: Annotated[str, Option(metavar="ID", help="A pass/fail criterion.")],
    grader: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="The grader to improve on. A critic can build on several, or on none."),
    ] = None,
    name: Annotated[
        str | None,
        Option(metavar="NEW", help="The critic's or the guidance's name. Default: CRITERION-METHOD."),
    ] = None,
    method: Annotated[
        str,
        Option(
            metavar="critic|guidance", help="A critic is free. Guidance is written by a model, and paid for."
        ),
    ] = "critic",
    to: Annotated[
        str, Option(metavar="labels|score", help="Learn from labels, or from recorded scores.")
    ] = "labels",
    model: Annotated[
        str | None,
        Option(
            metavar="PROVIDER/MODEL", help="Who writes the guidance and grades with it. Default: the grader."
        ),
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
    """Improve a grader from the labels, and measure the gain on tasks that it did not learn from."""
    align = partial(stepmark.Workspace(db).align, **passed_on(context, "no_mask"), mask_secrets=not no_mask)
    if method == "guidance":
        confirm_cost(context, partial(align, dry_run=True))
    result = attended("Grading", align, saved="What was paid for is saved")
    print_json(result) if json else _show(result)
    raise Exit(1 if result.unfinished and not dry_run else 0)


def _show(result: "Alignment") -> None:
    from stepmark_reports.calibration.presentation import agreements_table

    say(result.headline())
    if result.before and result.after:
        shown = agreements_table({"Before": result.before, "After": result.after})
        table(shown.columns, shown.rows)
    say(" ".join(result.sentences()))
    for rejected in result.rejected:
        say(f"Rejected, since it quotes a particular task: {rejected}")
    if result.guidance:
        say(f"\n{result.diff}\n")
        say(f"Fixed: {'; '.join(result.fixed) or 'none'}\nBroke: {'; '.join(result.broke) or 'none'}")
        say(f"Nothing has changed yet. `stepmark guidance accept {result.name}` puts it in force.")
    elif result.method == "critic" and not result.dry_run:
        say(
            f"Its verdicts are stored. To grade new transcripts, pass `--grader {result.name}` to `stepmark grade`."
        )


@guidance.command()
def accept(name: Name, db: Db = None, json: Json = False) -> None:
    """Add the guidance to its criterion. Verdicts under the earlier wording are hidden until it is withdrawn."""
    criterion = stepmark.Workspace(db).accept_guidance(name)
    said = (
        f"{criterion.id} now has the guidance. Grade again with `stepmark grade --criterion {criterion.id}`."
    )
    print_json(criterion) if json else say(said)


@guidance.command()
def withdraw(name: Name, db: Db = None, json: Json = False) -> None:
    """Go back to the wording from before the guidance, and to its verdicts."""
    criterion = stepmark.Workspace(db).withdraw_guidance(name)
    print_json(criterion) if json else say(f"{criterion.id} has its earlier wording again.")


@app.command("try")
def try_rubric(
    context: Context,
    rubric: Rubric,
    grader: Graders = None,
    criterion: Annotated[
        list[str] | None, Option(metavar="ID", help="Only this criterion. May be repeated.")
    ] = None,
    concurrency: Concurrency = 8,
    max_cost: MaxCost = None,
    yes: Yes = False,
    dry_run: DryRun = False,
    batch: Batch = False,
    db: Db = None,
    json: Json = False,
) -> None:
    """Grade the dev half of the labels with a rubric's wording, without putting it in force."""
    from stepmark_reports.calibration import disputes, presentation

    try_it = partial(stepmark.Workspace(db).try_rubric, **passed_on(context, "grader"), graders=grader or ())
    confirm_cost(context, lambda: try_it(dry_run=True).graded)
    notices = Notices()
    with progress("Grading") as on_progress:
        result = try_it(on_progress=on_progress, on_notice=notices.tell)
    notices.finish(result.graded.warnings)
    if json:
        print_json(result)
    else:
        say(result.graded.summary())
    for draft in () if json or dry_run else result.criteria:
        say(f"\n{presentation.draft_sentence(draft)}")
        shown = presentation.draft_table(draft)
        table(shown.columns, shown.rows)
        for one in disputes.some_of_each_kind(draft.disagreements, DISAGREEMENTS_SHOWN):
            say("\n  ".join([disputes.heading(one), *disputes.reasons(one)]))
        if len(draft.disagreements) > DISAGREEMENTS_SHOWN:
            say(f"--json has all {len(draft.disagreements):,} disagreements.")
    raise Exit(1 if result.graded.unscored or result.graded.not_graded else 0)
