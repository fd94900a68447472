"""Every page that shows a transcript's score, verdicts or labels says so here, so that labels on it are not blind."""

from collections.abc import Sequence

from stepmark_core.store import Store
from stepmark_core.text import digest
from stepmark_dashboard.widgets import frontend, identity
from stepmark_services import blindness


def note(store: Store, transcript_ids: Sequence[str]) -> None:
    """The workspace remembers it under the visitor's name, and the browser for one who has given no name yet."""
    if name := identity.known_name():
        blindness.note_shown(store, name, transcript_ids)
    ids = list(transcript_ids)
    frontend.component("seen", styled=False)(key=f"hidden-seen-{digest(ids)}", data=ids)
