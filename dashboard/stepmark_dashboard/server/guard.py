"""The middleware in front of everything that the dashboard and the receiver serve."""

import secrets
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stepmark_dashboard.server import otlp_route

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
COOKIE = "stepmark_token"
COOKIE_SECONDS = 30 * 24 * 3600

# Nothing is fetched from anywhere else, whatever a transcript holds. Streamlit needs the inline and blob sources.
POLICY = (
    "default-src 'self'; script-src 'self' 'unsafe-inline' 'wasm-unsafe-eval' blob:; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; font-src 'self' data:; "
    "object-src 'none'; base-uri 'self'; form-action 'self'; frame-ancestors 'none'"
)


class Guard:
    """Refuses requests from other sites, and those without the token, before Streamlit sees them.

    A foreign Host is DNS rebinding. A foreign Origin would make Streamlit look up its external address.
    """

    def __init__(self, app: ASGIApp, *, hosts: Collection[str] | None, token: str | None) -> None:
        """`hosts` may be None only with a token: a rebound name has no cookie, so the token does that job."""
        self._app, self._hosts, self._token = app, hosts, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = POLICY
                headers["Referrer-Policy"] = "same-origin"
                headers["X-Content-Type-Options"] = "nosniff"
            await send(message)

        if scope["type"] == "lifespan" or (instead := self._intercept(HTTPConnection(scope))) is None:
            await self._app(scope, receive, send_with_policy)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await instead(scope, receive, send_with_policy)

    def _intercept(self, request: HTTPConnection) -> Response | None:
        is_export = request.scope["path"].rstrip("/") in otlp_route.PATHS
        if not self._is_ours(request.headers.get("host", ""), request.headers.get("origin")):
            if is_export:
                why = (
                    "stepmark takes nothing from other sites' pages. For another host name, use --allow-host."
                )
                return otlp_route.refusal(request, 403, why)
            return PlainTextResponse(
                "This dashboard answers only its own pages. For a proxy, use --allow-host.", 403
            )
        if self._token is None:
            return None
        # An exporter would follow a redirect to a page, and take that page's 200 to mean that its spans were stored.
        if is_export:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() == "bearer" and self._is_token(given.strip()):
                return None
            why = "stepmark needs its token, as a bearer header. For an exporter, set "
            why += "OTEL_EXPORTER_OTLP_HEADERS=Authorization=Bearer%20TOKEN."
            return otlp_route.refusal(request, 401, why)
        if self._is_token(request.query_params.get("token")):
            # The token moves to a cookie, so that the links people share do not carry it.
            url = request.url.remove_query_params("token")
            response = RedirectResponse(f"/{url.path.lstrip('/')}{'?' if url.query else ''}{url.query}", 303)
            secure = "https" in (url.scheme, request.headers.get("x-forwarded-proto"))
            response.set_cookie(
                COOKIE, self._token, COOKIE_SECONDS, httponly=True, samesite="lax", secure=secure
            )
            return response
        if self._is_token(request.cookies.get(COOKIE)):
            return None
        return PlainTextResponse(
            "This dashboard needs its token. Open the link that `stepmark serve` printed.", 401
        )

    def _is_ours(self, host: str, origin: str | None) -> bool:
        try:
            is_known = self._hosts is None or urlsplit(f"//{host}").hostname in self._hosts
            return is_known and (origin is None or urlsplit(origin).netloc == host)
        except ValueError:
            return False

    def _is_token(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(), str(self._token).encode())
