"""Every table and view, declared once. Deleting, renaming, exporting and bundling all go by this list."""

from typing import Any, Literal

from msgspec import Struct

from stepmark_core.model.selection import EVERYTHING, Selection
from stepmark_core.store.queries.selections import selected


class Table(Struct, frozen=True):
    name: str
    owner: Literal["run", "transcript", "item", "image", "workspace"]
    """What a row belongs to. An item is a transcript or a pair, and an image is every transcript's that shows it."""
    is_view: bool = False
    exported: str = "*"
    """The columns that `export tables` writes. A view that only filters another has none, nor has bookkeeping."""
    bundled: str | None = None
    """The columns that a report's figures rest on. No transcript text, prompt or raw reply is among them."""
    unbundled: dict[str, Any] = {}
    """What stands in for the required columns that a bundle leaves out."""

    def rows_of(self, selection: Selection, *, running: bool = True) -> str:
        """The condition that finds the rows that go with a selection, with or without what is still running."""
        whole = selection.with_retried
        theirs = f"FROM transcripts WHERE {selected(whole, running=True)}"
        return {
            "run": f"(run IS NULL OR run IN (SELECT run {theirs}))",
            "transcript": selected(whole, running=running),
            "item": selected(whole, "transcript_id", "other_id", running=running),
            "image": f"image_id IN (SELECT unnest(image_ids) {theirs})",
            "workspace": "true",
        }["workspace" if selection == EVERYTHING and self.owner in ("run", "image") else self.owner]


_UNDATED = "* EXCLUDE (created_at)"
_LABELS = "*, CASE kind WHEN 'model-labelled' THEN 'model' ELSE 'person' END AS judged_by"

# A table comes after those that its rows are found through.
TABLES = (
    Table("runs", "run", bundled="run, first_name"),
    Table("sources", "run"),
    Table("result_sets", "run", exported=""),
    Table("own_figures", "run"),
    Table("regression_sets", "run", exported=""),
    Table("dashboards", "workspace", exported=""),
    Table("spans", "run", exported=""),
    Table("trace_links", "run", exported=""),
    Table("later_turns", "run", exported=""),
    Table("received_traces", "run", exported=""),
    Table(
        "transcripts",
        "transcript",
        bundled="""transcript_id, run, source_id, task, trial, model, score, passed, started_at, steps,
            agent_steps, output_tokens, parent_id, root_id, content_hash""",
        unbundled=dict.fromkeys(("tool_calls", "tool_results", "record", "serial"), 0)
        | dict.fromkeys(("tool_errors_marked", "tool_errors_inferred"), 0)
        | dict.fromkeys(("scores", "tools", "metadata", "format", "source", "identity"), "")
        | {"image_ids": []},
    ),
    Table("steps", "transcript"),
    Table("tool_calls", "transcript"),
    Table("actions", "transcript"),
    Table("changed_files", "transcript"),
    Table("frictions", "transcript"),
    Table("spending", "transcript"),
    Table("action_passes", "transcript", exported=""),
    Table("images", "image"),
    Table("rubrics", "workspace", bundled=_UNDATED),
    Table("criteria", "workspace", bundled=_UNDATED),
    Table(
        "verdicts",
        "item",
        bundled="* EXCLUDE (created_at, prompt_id, reply, details, key, stale, stands)",
        unbundled={"details": "{}", "key": "", "stale": False},
    ),
    Table("prompt_parts", "transcript"),
    Table("replies", "transcript"),
    Table("batches", "workspace"),
    Table("charges", "workspace"),
    Table("claims", "workspace", exported=""),
    Table("labels", "item", exported=_LABELS, bundled=_UNDATED),
    Table("reveals", "transcript"),
    Table("receipts", "workspace", exported=""),
    Table("audits", "run", bundled=_UNDATED),
    Table("notes", "transcript"),
    Table("received_feedback", "workspace", exported=""),
    Table("diagnoses", "transcript"),
    Table("reassignments", "transcript"),
    Table("causes", "workspace"),
    Table("tracked", "workspace"),
    Table("alignments", "workspace"),
    Table("held_back_looks", "workspace"),
    Table("monitors", "workspace"),
    Table("monitored", "transcript"),
    Table("monitor_results", "transcript"),
    Table("alarms", "workspace"),
    Table("writes", "workspace", exported=""),
    Table("migrations", "workspace"),
    Table("transcript_totals", "transcript", is_view=True),
    Table("running_transcripts", "transcript", is_view=True, exported=""),
    Table("audit_items", "transcript", is_view=True, exported=""),
    Table("pass_marks", "run", is_view=True, exported=""),
    Table("outdated_passes", "run", is_view=True, exported=""),
    Table("current_criteria", "workspace", is_view=True),
    Table("questions", "workspace", is_view=True),
    Table("current_verdicts", "item", is_view=True),
    Table("first_verdicts", "item", is_view=True, exported=""),
    Table("independent_verdicts", "item", is_view=True, exported=""),
    Table("current_labels", "item", is_view=True, exported=_LABELS),
    Table("deciding_labels", "item", is_view=True, exported=""),
    Table("feedback_subjects", "transcript", is_view=True, exported=""),
    Table("feedback", "transcript", is_view=True),
    Table("all_notes", "transcript", is_view=True),
    Table("current_diagnoses", "transcript", is_view=True),
    Table("settled_labels", "item", is_view=True),
)
STORED = [table for table in TABLES if not table.is_view]
EXPORTED = [table for table in TABLES if table.exported]
BUNDLED = [table for table in TABLES if table.bundled]
