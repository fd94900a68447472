"""Adding transcripts and labels from the browser."""

from collections.abc import Sequence
from functools import partial

import pandas as pd
import streamlit as st

from stepmark_core.store import Store
from stepmark_core.text import digest, plural
from stepmark_dashboard.widgets import display, navigation, url
from stepmark_ingest import formats
from stepmark_services.ingesting import IngestResult, add_uploads, preview_uploads
from stepmark_services.label_files import export_labels, import_labels

PROBLEMS_SHOWN = 200
PREVIEWED = 20
STATUS = {"read": "✓ Read", "already_in": "Already here", "passed_over": "Passed over", "error": "✕ Not read"}


def draw(store: Store) -> None:
    transcripts, labels = url.tabs(["Transcripts", "Labels"])
    with transcripts if transcripts.open else labels:
        (_transcripts if transcripts.open else _labels)(store)


def _transcripts(store: Store) -> None:
    left, right = st.columns([2, 3], gap="medium")
    with left:
        # A new key is the only way to empty an uploader.
        number = st.session_state.setdefault("uploads", 0)
        files = st.file_uploader("Files and archives", accept_multiple_files=True, key=f"files-{number}")
        files += st.file_uploader("Or a folder", accept_multiple_files="directory", key=f"folder-{number}")
        run = st.text_input("Run name", placeholder="Named after the file", max_chars=200).strip() or None
        add = st.button("Add to workspace", type="primary", disabled=not files)
        st.caption(f"Formats are recognised from content: {display.plain(formats.names())}.")
    with right:
        if not files:
            _outcome(st.session_state.get("ingested"))
            return
        # Two files of one name are both kept.
        names = [file.name for file in files]
        named = {
            f"{n}/{name}" if names.count(name) > 1 else name: file.getvalue()
            for n, (name, file) in enumerate(zip(names, files, strict=True), 1)
        }
        if not add:
            _preview(named, run, digest([file.file_id for file in files], run))
            return
        with st.spinner("Adding"):
            result = add_uploads(store, named, run=run)
        st.session_state.update(ingested=result, uploads=number + 1)
        st.rerun()


def _preview(files: dict[str, bytes], run: str | None, key: str) -> None:
    if st.session_state.get("preview", [None])[0] != key:
        with st.spinner("Reading"):
            st.session_state["preview"] = key, *preview_uploads(files, run=run, rows=PREVIEWED)
    _, result, rows = st.session_state["preview"]
    st.info(f"Preview: {plural(result.added, 'transcript')} found. Nothing is added yet.")
    _files(result)
    if len(rows):
        columns = {
            "task": "Task",
            "opening": "Request",
            "steps": "Steps",
            "tool_calls": "Tool calls",
            "score": "Score",
        }
        shown = rows[list(columns)].rename(columns=columns).dropna(axis="columns", how="all")
        display.table(shown, key="preview-rows", rows=6, Request=st.column_config.TextColumn(width=320))


def _outcome(result: IngestResult | None) -> None:
    if result is None:
        st.info(
            "Drop in what your agent or harness wrote. You will see what was found before anything is added."
        )
        return
    (st.success if result.added or result.updated else st.info)(result.summary())
    _files(result)
    if result.runs():
        navigation.link("grade", "Grade them")
        navigation.link("overview", "See the overview")


def _files(result: IngestResult) -> None:
    files = pd.DataFrame(
        {
            "File": file.file,
            "Result": STATUS[file.status],
            "Format": file.format,
            "Transcripts": file.transcripts,
            "Run": ", ".join(file.runs) or None,
        }
        for file in result.files
    )
    display.table(files, key="files", rows=6)
    _problems(result.errors, result.warnings)


def _problems(errors: Sequence[str], warnings: Sequence[str]) -> None:
    for noun, problems in (("error", errors), ("warning", warnings)):
        if problems:
            with st.expander(plural(len(problems), noun), expanded=True):
                st.text("\n".join(problems[:PROBLEMS_SHOWN]))


def _labels(store: Store) -> None:
    left, right = st.columns([2, 3], gap="medium")
    with left, st.form("labels", border=False):
        file = st.file_uploader("Label file: CSV, JSONL or xlsx")
        audit = st.checkbox(
            "These transcripts were drawn at random",
            help="Only labels on a random sample can correct a pass rate.",
        )
        labels_only = st.checkbox("Accept items that have no transcript here")
        submitted = st.form_submit_button("Import labels", type="primary")
    left.download_button(
        "Export all labels",
        partial(_exported, store),
        "labels.csv",
        icon=":material/download:",
        on_click="ignore",
    )
    with right:
        if not (submitted and file):
            st.info("A label file has these columns. A file with a bad row is not imported at all.")
            st.code(
                "transcript,criterion,rater,kind,verdict\ntask-17,task_success,reviewer-1,human,fail",
                language=None,
            )
            return
        result = import_labels(store, file.name, file.getvalue(), labels_only=labels_only, audit=audit)
        if result.errors:
            st.error("Nothing was imported. Put these rows right, and import the file again.")
        else:
            st.success(f"Imported {result.imported:,}; {result.unchanged:,} were already there.")
            navigation.link("calibration", "See the agreement")
        _problems(result.errors, result.warnings)


def _exported(store: Store) -> bytes:
    return export_labels(store, ".csv")[0]
