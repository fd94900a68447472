"""Showing values, choices and tables."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal

import pandas as pd
import streamlit as st

from stepmark_calibration.measure.result import Calibration
from stepmark_core import text
from stepmark_core.figure_tables import MISSING, Table
from stepmark_core.model.selection import Selection
from stepmark_core.spreadsheets import to_csv
from stepmark_core.stats.intervals import Figure
from stepmark_core.store import Store
from stepmark_core.store.queries import summaries
from stepmark_core.text import digest, dollars, told_apart
from stepmark_dashboard.widgets import navigation, seen, url
from stepmark_dashboard.widgets.escaping import plain as plain
from stepmark_reports.calibration import presentation
from stepmark_reports.calibration.presentation import Card


def count(value: float | None) -> str:
    if value is None or pd.isna(value):
        return MISSING
    for size, unit in ((1e9, "B"), (1e6, "M")):
        if value >= size:
            return f"{value / size:.1f}{unit}"
    return f"{value / 1e3:.0f}k" if value >= 1e5 else f"{value:,.0f}"


def money(usd: float | None) -> str:
    return "unknown" if usd is None or pd.isna(usd) else dollars(usd)


def duration(seconds: float | None) -> str:
    return MISSING if seconds is None or pd.isna(seconds) else text.duration(seconds)


def metric(
    label: str, value: str, *, help: str | None = None, behind: Mapping[str, object] | None = None
) -> None:
    """`behind` is the query that lists the transcripts behind it. The label then links to them."""
    if behind is None:
        st.metric(label, value, help=help)
        return
    with st.container(gap=None, key=f"linked-{digest(label)}"):
        navigation.heading_link("transcripts", label, behind, help=help)
        st.metric(label, value, label_visibility="collapsed")


def figure_card(
    label: str,
    figure: Figure | None,
    *,
    absent: str = "",
    unit: Literal["share", "decimal", "score"] = "share",
    no_result: int = 0,
    help: str | None = None,
    behind: Mapping[str, object] | None = None,
) -> None:
    """A figure with its interval and n, or the reason that there is none."""
    forms = {"share": Figure.percents, "decimal": Figure.decimals, "score": Figure.scores}
    value, low, high = forms[unit](figure) if figure else [MISSING] * 3
    card = st.container(gap=None)
    with card:
        metric(label, value, help=help, behind=behind if figure else None)
    if figure:
        missing = f"  \n{no_result:,} with no result" if no_result else ""
        card.caption(f"{low} to {high} · n\u00a0=\u00a0{figure.n:,}{missing}")
    else:
        card.caption(absent)


def cards(shown: Sequence[Card]) -> None:
    for column, card in zip(st.columns(len(shown), border=True, gap="xsmall"), shown, strict=True):
        with column:
            figure_card(
                card.title,
                card.figure,
                absent=plain(card.absent),
                unit="decimal" if card.decimal else "share",
                help=card.meaning,
            )


def trust_alert(result: Calibration, text: str) -> None:
    {"trusted": st.success, "not_trusted": st.error}.get(result.trust.status, st.info)(text)


def sample_notice(store: Store, selection: Selection) -> None:
    if synthetic := summaries.sample_runs(store, selection):
        st.markdown(f":orange-badge[Demo] :small[{plain(presentation.synthetic_sentence(synthetic))}]")


def choose(
    label: str,
    options: Sequence[Any],
    *,
    key: str,
    everything: str | None = None,
    default: Any = None,
    **more: Any,
) -> Any:
    """A select box kept in the URL. With `everything`, it may be left empty, and then says so."""
    if everything is not None:
        more |= {"index": None, "placeholder": everything}
    elif default is None and options:
        default = options[0]
    return st.selectbox(label, options, **url.kept(key, options, default=default), **more)


def choose_run(label: str, names: Sequence[str], *, key: str, **more: Any) -> Any:
    return choose(
        label, names, key=key, format_func=dict(zip(names, told_apart(names, 20), strict=True)).get, **more
    )


def download(frame: Callable[[], pd.DataFrame], *, key: str) -> None:
    """Streamlit's own export would let a cell that starts with `=` run in a spreadsheet."""

    def data() -> bytes:
        table = frame()
        return to_csv(
            list(table.columns), table.astype(object).where(table.notna(), None).itertuples(index=False)
        )

    name = re.sub(r"\W+", "-", key)
    st.download_button(
        "CSV",
        data,
        f"{name}.csv",
        key=f"csv-{key}",
        type="tertiary",
        icon=":material/download:",
        on_click="ignore",
    )


def send_buttons(render: Callable[[str], bytes], *, name: str) -> None:
    """One page to send. `render` is given the file's ending, and runs only when a button is pressed."""
    st.download_button(f"Download {name}", partial(render, ".html"), f"{name}.html", on_click="ignore")
    st.download_button("Markdown", partial(render, ".md"), f"{name}.md", type="tertiary", on_click="ignore")


def bar_column(counts: Iterable[int]) -> Any:
    return st.column_config.ProgressColumn(
        format="%,d", min_value=0, max_value=max(1, *counts), color="#e69f00", width=110
    )


def clicked_cell(
    frame: pd.DataFrame,
    *,
    key: str,
    rows: int = 10,
    right: Sequence[str] = (),
    csv: bool = True,
    on_header: Callable[[str], None] | None = None,
    results_of: seen.Shown | None = None,
    **columns: Any,
) -> tuple[int, str] | None:
    """A table that opens on a click. Returns the clicked cell's row and column.

    Numbers get thousands separators. `right` names the columns of text that line up with them. A table that holds only
    a page of its rows must not sort them itself, so `on_header` is told which header was clicked. A table that gives
    away how some transcripts did names them in `results_of`, and later labels on them are then not blind.
    """
    numbers = {
        name: st.column_config.NumberColumn(format="localized") for name in frame.select_dtypes("number")
    }
    aligned = {name: st.column_config.TextColumn(alignment="right") for name in right}
    with st.container(gap=None, horizontal_alignment="right"):
        event = st.dataframe(
            frame,
            key=key,
            hide_index=True,
            height="content" if len(frame) <= rows else 33 * (rows + 1),
            placeholder=MISSING,
            column_config={str(name): config for name, config in (numbers | aligned | columns).items()},
            on_select="rerun",
            selection_mode=["single-cell", "single-column"] if on_header else "single-cell",
        )
        if csv:
            download(lambda: frame, key=key)
    if results_of and results_of.transcript_ids:
        seen.note(*results_of)
    if on_header and event.selection.columns:
        on_header(event.selection.columns[0])
    return next(((int(row), str(column)) for row, column in event.selection.cells if row < len(frame)), None)


def table(frame: pd.DataFrame, **options: Any) -> int | None:
    """The same, for a table whose rows open. Returns the position of the clicked row."""
    cell = clicked_cell(frame, **options)
    return None if cell is None else cell[0]


def figures_table(shown: Table, *, key: str, rows: int = 10, **columns: Any) -> int | None:
    frame = pd.DataFrame(shown.rows, columns=shown.columns)
    return table(frame, key=key, rows=rows, right=shown.columns[shown.words :], **columns)
