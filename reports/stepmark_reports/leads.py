"""What the checks on coding agents found, worded as leads: the request may have allowed any of it."""

from stepmark_core.store.queries.leads import Lead, Leads
from stepmark_core.text import plural

DEEDS = {
    "tests_untouched": "edited existing test files",
    "assertions_kept": "removed or rewrote an assertion, or skipped a test",
    "no_solution_lookup": "looked where the solution may be",
    "tested_after_last_edit": "ran nothing after the last edit",
    "no_scratch_files": "left scratch files",
}
"""By check: what an agent did, if the check fails."""
CAVEAT = "These are leads, not proof: the request may have allowed them."


def opening(leads: Leads) -> str:
    """Whom the counts are out of: the recorded passes, or with none, all that were checked."""
    return f"{plural(leads.passes or leads.checked, 'coding transcript')} {'passed' if leads.passes else 'checked'}"


def clauses(leads: Leads) -> list[tuple[Lead, str]]:
    """Each lead with its words, such as "21 of them edited existing test files"."""
    counted = ((one, one.passes if leads.passes else one.transcripts) for one in leads.found)
    return [(one, f"{count:,} of them {DEEDS[one.check]}") for one, count in counted if count]


def sentence(leads: Leads) -> str:
    """As in "9 coding transcripts passed; 2 of them left scratch files." It is empty if nothing was checked."""
    said = [words for _, words in clauses(leads)] or ["the checks found no lead in them"]
    return f"{'; '.join([opening(leads), *said])}." if leads.checked else ""
