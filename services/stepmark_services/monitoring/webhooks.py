"""Sending an alarm, once, as JSON that Slack also takes."""

import html
import os
import re
import threading
from datetime import datetime, timedelta
from typing import Any

import httpx2
from msgspec.structs import replace

from stepmark_core.errors import UsageError
from stepmark_core.model.monitor import Alarm
from stepmark_core.settings import URL, MonitorSettings
from stepmark_core.store import Store
from stepmark_core.store.queries import monitors
from stepmark_core.store.tables.monitors import save_alarm
from stepmark_services import dashboards

USUAL_DASHBOARD = "http://127.0.0.1:8501"
TIMEOUT_SECONDS = 10
PAUSES_SECONDS = (0.5, 2.0)
"""Between the attempts of one try."""
FIRST_WAIT, LONGEST_WAIT = timedelta(seconds=30), timedelta(minutes=30)


def address_of(settings: MonitorSettings) -> str | None:
    """The address is a secret, so no message repeats it."""
    if settings.webhook_env is None:
        return settings.webhook
    if not re.match(URL, address := os.environ.get(settings.webhook_env, "")):
        raise UsageError(
            f"Set {settings.webhook_env} to the webhook's address, which starts with http:// or https://."
        )
    return address


def send_waiting(
    store: Store,
    name: str,
    settings: MonitorSettings,
    *,
    now: datetime,
    stop: threading.Event,
    backs_off: bool,
) -> None:
    for alarm in reversed(monitors.alarms(store, name) if settings.webhook or settings.webhook_env else []):
        wait = min(FIRST_WAIT * 2 ** min(alarm.tries - 1, 10), LONGEST_WAIT)
        is_resting = backs_off and alarm.tried_at and now < alarm.tried_at + wait
        if is_resting or not alarm.is_unsent(now):
            continue
        body = payload(alarm, settings.dashboard_url or dashboards.address(store) or USUAL_DASHBOARD)
        error = _post(settings, body)
        for pause in PAUSES_SECONDS:
            if error and not stop.wait(pause):
                error = _post(settings, body)
        tried = replace(alarm, tries=alarm.tries + 1, tried_at=now, send_error=error)
        save_alarm(store, tried if error else replace(tried, sent_at=now))
        if error:
            return


def payload(alarm: Alarm, dashboard: str) -> dict[str, Any]:
    """Slack reads <, > and & as links and mentions, even where it reads no Markdown."""
    facts = dict(alarm.facts)
    link = dashboard.rstrip("/") + facts.pop("path")
    about = {"id": alarm.alarm_id, "monitor": alarm.monitor, "kind": alarm.kind, "criterion": alarm.criterion}
    return {
        "text": html.escape(f"stepmark monitor {alarm.monitor}: {alarm.message}\n{link}", quote=False),
        "mrkdwn": False,
        "unfurl_links": False,
        "unfurl_media": False,
        "alarm": about | {"raised_at": alarm.raised_at.isoformat(), **facts, "link": link},
    }


def _post(settings: MonitorSettings, body: dict[str, Any]) -> str | None:
    """What went wrong, without the address, which is a secret. A redirect is not followed, nor the reply read."""
    try:
        with httpx2.stream("POST", address_of(settings) or "", json=body, timeout=TIMEOUT_SECONDS) as reply:
            return None if reply.is_success else f"The webhook answered {reply.status_code}."
    except UsageError as error:
        return str(error)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        return f"The webhook could not be reached ({type(error).__name__})."
