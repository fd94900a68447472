"""Commands that set agents against each other."""

import shlex
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Context, Exit, Option, Typer

import stepmark
from stepmark.cli.options import AsIs, Basis, Db, Json, Run, Where, passed_on
from stepmark.cli.output import Notices, note, print_json, problems, say, show, table
from stepmark.cli.spending import Yes, agrees, should_ask
from stepmark_core.errors import UsageError
from stepmark_core.text import dollars

if TYPE_CHECKING:
    from stepmark_services.racing.result import RaceResult

Criterion = Annotated[
    str | None, Option(metavar="ID", help="Go by the labels or verdicts on this. Default: task success.")
]
Grader = Annotated[str | None, Option(metavar="NAME", help="Go by this grader's verdicts.")]
Out = Annotated[Path | None, Option(metavar="FILE", help="Write one page to send, as .html or .md.")]

app = Typer()


@app.command()
def compare(
    run_a: Annotated[str, Argument(metavar="RUN_A")],
    run_b: Annotated[str, Argument(metavar="RUN_B")],
    basis: Basis = None,
    criterion: Criterion = None,
    grader: Grader = None,
    out: Out = None,
    as_is: AsIs = False,
    where: Where = None,
    db: Db = None,
    json: Json = False,
) -> None:
    """Compare two runs on the tasks that both hold."""
    from stepmark_reports.comparison import layout

    c = stepmark.Workspace(db).compare(
        run_a, run_b, where=where, basis=basis, criterion=criterion, grader=grader, out=out, as_is=as_is
    )
    if out:
        note(f"Wrote {out}.")
    return print_json(c) if json else show(layout(c))


@app.command()
def trend(
    context: Context,
    run: Run = None,
    where: Where = None,
    by: Annotated[
        Literal["run", "day", "week"] | None, Option(help="Default: run, or day or week within a single run.")
    ] = None,
    basis: Basis = None,
    criterion: Criterion = None,
    grader: Grader = None,
    out: Out = None,
    db: Db = None,
    json: Json = False,
) -> None:
    """Show the pass rate, causes, tool errors, tokens and cost over time."""
    from stepmark_reports.trend import layout
    from stepmark_reports.trend_tables import warnings

    t = stepmark.Workspace(db).trend(**passed_on(context))
    if out:
        note(f"Wrote {out}.")
    problems("Warning", warnings(t))
    return print_json(t.points) if json else show(layout(t))


@app.command()
def race(
    context: Context,
    repo: Annotated[Path, Option(metavar="DIR", help="A git repository. Agents start from its HEAD.")],
    prompt_file: Annotated[
        Path, Option(metavar="F", help="Reaches each agent on standard input, and as $STEPMARK_PROMPT_FILE.")
    ],
    agent: Annotated[list[str], Option(metavar="NAME=COMMAND", help="A shell command. May be repeated.")],
    check: Annotated[
        list[str], Option(metavar="COMMAND", help="A shell command that must exit with 0. May be repeated.")
    ],
    protect: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="A file, folder or glob to restore before the checks. May be repeated."),
    ] = None,
    revise: Annotated[
        int, Option(metavar="N", help="Run an agent again with its failures, up to N times.")
    ] = 0,
    rubric: Annotated[
        str | None, Option(metavar="NAME_OR_FILE", help="Grade each round. --revise passes on what failed.")
    ] = None,
    grader: Annotated[
        str | None, Option(metavar="PROVIDER/MODEL", help="Answers --rubric, and breaks a tie.")
    ] = None,
    max_cost: Annotated[
        float | None, Option(metavar="USD", help="Limits the grader's cost, not the agents'.")
    ] = None,
    yes: Yes = False,
    timeout: Annotated[float, Option(metavar="SECONDS", help="For an agent's round.")] = 1800,
    check_timeout: Annotated[float, Option(metavar="SECONDS", help="For each check.")] = 600,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Runs are NAME/AGENT. Default: race-1, race-2...")
    ] = None,
    db: Db = None,
    json: Json = False,
) -> None:
    """Give agents one task, each in its own worktree, and let checks decide. A worktree is not a sandbox."""
    notices = Notices()
    _stop_once()
    try:
        result = stepmark.Workspace(db).race(
            **passed_on(context, "agent", "check", "timeout", "check_timeout"),
            agents=_agents(agent),
            checks=check,
            timeout_seconds=timeout,
            check_timeout_seconds=check_timeout,
            on_notice=notices.tell,
            confirm=agrees if should_ask(context) else None,
        )
    except KeyboardInterrupt:
        note("Stopped. The agents are ended and their worktrees removed. What they had done is kept.")
        raise Exit(130) from None
    notices.finish(result.warnings)
    problems("Error", result.errors)
    if json:
        print_json(result)
    else:
        _show_race(result, repo, db)
    raise Exit(1 if result.errors else 0)


def _agents(given: list[str]) -> dict[str, str]:
    agents: dict[str, str] = {}
    for name, equals, command in (one.partition("=") for one in given):
        if not equals:
            raise UsageError(f"--agent takes NAME=COMMAND, and {name!r} has no name.")
        if name in agents:
            raise UsageError(f"Two agents are named {name!r}. Rename one.")
        agents[name] = command
    return agents


def _stop_once() -> None:
    """A kill or a closed terminal cleans up as Ctrl-C does, and a second Ctrl-C cannot cut that short."""
    names = ("SIGINT", "SIGTERM", "SIGHUP")
    heeded = [one for one in signal.Signals if one.name in names and signal.getsignal(one) != signal.SIG_IGN]

    def stop(*_: object) -> None:
        for one in heeded:
            signal.signal(one, lambda *_: None)
        raise KeyboardInterrupt

    for one in heeded:
        signal.signal(one, stop)


def _show_race(result: "RaceResult", repo: Path, db: Path | None) -> None:
    table(
        ["agent", "result", "rounds", "ended", "checks passed", "failed criteria", "protected files changed"],
        (
            [
                entry.name,
                "pass" if entry.passed else "fail",
                last.number,
                last.ended.replace("_", " "),
                f"{sum(check.passed for check in last.checks)} of {len(last.checks)}",
                ", ".join(dict.fromkeys(failure.criterion for failure in last.failures)) or None,
                ", ".join(entry.tampered) or None,
            ]
            for entry in result.entries
            for last in entry.rounds[-1:]
        ),
    )
    say(f"\n{result.finding}")
    if found := [f"  {one.name}: {lead.explanation}" for one in result.entries for lead in one.leads]:
        from stepmark_reports.leads import CAVEAT

        say("\n".join([f"{CAVEAT} They did not decide the race.", *found]))
    if result.grading_cost_usd:
        say(f"Grading cost {dollars(result.grading_cost_usd)}.")
    if result.patch and Path(result.patch).stat().st_size:
        say(f"Apply it: {shlex.join(['git', '-C', str(repo), 'apply', result.patch])}")
    runs = [entry.run for entry in sorted(result.entries, key=lambda entry: entry.name == result.winner)]
    if len(runs) > 1:
        where = ["--db", str(db)] if db else []
        say(f"Compare:  {shlex.join(['stepmark', 'compare', runs[0], runs[-1], *where])}")
