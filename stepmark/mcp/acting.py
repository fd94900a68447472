"""Tools that add to the workspace: notes, regression sets and questions."""

from typing import Annotated

from pydantic import Field

import stepmark_services as services
from stepmark.mcp.reading import Transcript
from stepmark.mcp.replies import INTERVALS, PAGE_ITEMS, Reply, cited, lines_of, page_of, require_offset
from stepmark.mcp.session import Offset, Run, Session, Where
from stepmark_core.errors import UsageError
from stepmark_core.model.finding import SAMPLE
from stepmark_core.store.queries import diagnoses, reading
from stepmark_core.text import dollars, dumps, plural
from stepmark_graders.run.options import Options
from stepmark_reports import answers
from stepmark_services.exporting import tasks

WRITER = "model (MCP)"
"""Every note goes under this name. A client cannot choose another, so it cannot write as a person."""


class Acting(Session):
    def notes(
        self,
        words: Annotated[str, Field(description="Only notes, tags or writers with these words.")] = "",
        run: Run = None,
        where: Where = None,
        offset: Offset = 0,
    ) -> Reply:
        """Read the notes and tags that reviewers and models have left on transcripts, the latest first."""
        found = diagnoses.notes(self.store, self.select(run, where), words=words)
        require_offset(offset, len(found))
        some = found[offset:][:PAGE_ITEMS].assign(step=found["step"].fillna(0)).to_dict("records")
        clean = self.cleaner(one["transcript_id"] for one in some)
        items = (
            cited(
                one["transcript_id"],
                int(one["step"]),
                clean(" · ".join([f"by {one['reviewer']}", *one["tags"]])),
                clean(one["note"]),
            )
            for one in some
        )
        shown, more = page_of(items, offset, len(found))
        return Reply([f"{plural(len(found), 'note')}.", *shown], [more])

    def add_note(
        self,
        transcript: Transcript,
        note: str,
        step: int | None = None,
        tags: Annotated[
            list[str] | None, Field(max_length=10, description='where=["tag=NAME"] selects by them.')
        ] = None,
        run: Run = None,
    ) -> Reply:
        """Leave a note on a transcript or a step, for people to see. It is recorded as a model's, and is no label."""
        self.select(run, None)
        id_ = reading.named(self.store, str(transcript), run)
        services.notes.add(self.store, id_, note, reviewer=WRITER, step=step, tags=tags or (), by_model=True)
        return Reply(
            [cited(id_, step, f"noted by {WRITER}"), self.link("transcripts", transcript=id_, step=step)]
        )

    def tasks(self, where: Where, run: Run = None, offset: Offset = 0) -> Reply:
        """Make a regression set: the ids of the tasks with these failures, and as many passing tasks as controls.

        Run them all after a fix. The set is remembered, so that `compare` can judge that run fairly.
        """
        found = tasks.choose(self.store, self.select(run, where))
        require_offset(offset, len(found.tasks))
        tasks.remember(self.store, found)
        items = (f"{one.role} {dumps(one.task)}" for one in found.tasks[offset:])
        shown, more = page_of(items, offset, len(found.tasks))
        return Reply(
            [f"{found.summary()}.", *shown],
            [
                more,
                *found.warnings,
                "Next: run these tasks, load the logs with `stepmark ingest LOGS --run NEW`, and call `compare`.",
                "`stepmark export tasks --out FILE`, with the same --run and --where, writes the same set: "
                "its ids as .txt, or with requests and references as .jsonl.",
            ],
        )

    def ask(
        self,
        question: Annotated[
            str,
            Field(
                description='What to look for, such as "Does the agent claim a refund that did not happen?"'
            ),
        ],
        run: Run = None,
        where: Where = None,
        sample: Annotated[
            int,
            Field(
                ge=1,
                le=10**9,
                description="How many to read, at random. A larger one pays only for the rest.",
            ),
        ] = SAMPLE,
        grader: Annotated[
            str | None, Field(description="PROVIDER/MODEL, or one that the settings name.")
        ] = None,
        dry_run: Annotated[bool, Field(description="Only say what it would cost.")] = False,
    ) -> Reply:
        """Have a model read transcripts for something that no search can find. Gives a rate and cited findings.

        It costs money, within the limit that the user started the server with.
        """
        asked = services.asking.question_for(self.store, question)
        options = Options(
            selection=self.select(run, where),
            sample=sample,
            graders=[grader] if grader else (),
            budget=self.budget,
        )
        with self.spending:
            found = services.asking.estimate(self.store, asked, options)
            if dry_run:
                return Reply([found.spending()], [self._left()])
            if self.budget.limit_usd:
                found = services.asking.ask(self.store, asked, options)
            elif found.requests:
                raise UsageError(f"Nothing was sent. {found.spending()} {self._left()}")
            is_spent = self.budget.refused_usd is not None
        if is_spent and not found.requests:
            raise UsageError(
                f"Nothing was sent, since a request could pass the limit. {self._left()} {_RAISE}"
            )
        laid_out = answers.layout(found, examples=2, lone=found.ungrouped_examples)
        return Reply(
            [f"Its criterion is {found.criterion}.", *lines_of(laid_out), *found.warnings, found.spending()],
            [
                f"It stopped at the limit, with {found.unfinished:,} to go. {_RAISE}" if is_spent else "",
                self._left(),
                INTERVALS,
                "Next: `findings`, with that criterion, lists them all." if found.found else "",
            ],
        )

    def _left(self) -> str:
        if not (limit := self.budget.limit_usd):
            return f"This server was started with no budget. {_RAISE}"
        return f"Of this session’s limit of {dollars(limit)}, {dollars(self.left_usd)} is left."


_RAISE = "Only the user can allow more, by starting `stepmark mcp` with --max-cost USD."
