"""Who may use the page: a browser on this machine that was given the address."""

import re
from secrets import compare_digest

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, since the near end of an SSH tunnel may have another.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
_PROGRAM = "/page/"  # The page's own code, which a browser fetches without the token.
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def guarded(app: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        reason = _refusal(HTTPConnection(scope), token)
        await (PlainTextResponse(reason, 403) if reason else app)(scope, receive, with_headers)

    return guard


def _refusal(request: HTTPConnection, token: str) -> str | None:
    """Another site's page can reach a local port, under its own name or from its own origin."""
    host = request.headers.get("host", "")
    if not _LOOPBACK.fullmatch(host):
        return "This page is served only as 127.0.0.1 or localhost."
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return "Other sites may not use this page."
    given = request.headers.get("x-token") or request.query_params.get("token", "")
    if not (
        compare_digest(given.encode(), token.encode()) or request.scope["path"].startswith(_PROGRAM)
    ):
        return "Open the whole address that `hsb label` printed. It is new each time it starts."
    return None
