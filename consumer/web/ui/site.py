"""The ASGI app of `adbandit ui`."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from urllib.parse import quote

from anyio import CapacityLimiter, to_thread
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from adbandit._errors import AdbanditError
from consumer.pages import listing, sheets
from consumer.pages.campaign import CampaignView
from consumer.pages.demo import Demo
from consumer.pages.freshness import Freshness
from consumer.pages.links import CAMPAIGNS, PAGE_ROWS, Page, campaign_url, list_url, url
from consumer.pages.rendering import content_policy, render
from consumer.pages.span import Span
from consumer.ports.access import AdminGate
from consumer.results.sections.breakdown import By
from consumer.web.ui.api.app import CampaignsApi, age_header, is_for_the_api
from consumer.web.ui.board import Board
from consumer.web.ui.briefs import Briefs, VerdictsPendingError
from consumer.web.ui.follower import JournalFollower

PROBES = ("/healthz", "/readyz")
PAGES_AT_ONCE, WHOLE_LISTS_AT_ONCE = 4, 2
CSV_SECONDS = 240  # For the verdicts that are missing. A browser waits for 300.
RETRY_SECONDS = "5"  # After that, a browser asks again by itself. The verdicts so far are kept.
ASK_FOR_LOGIN = {"www-authenticate": 'Basic realm="adbandit", charset="UTF-8"'}
LOG_IN = "Log in with any user name and the token as the password, or send `Authorization: Bearer TOKEN`."
TO_THE_LIST = ("All campaigns", "/")


class Site:
    def __init__(
        self, follower: JournalFollower, token: str | None, admin_token: str | None = None, demo: Demo | None = None
    ) -> None:
        self.follower, self.briefs, self._demo = follower, Briefs(follower), demo
        self._gate, self._limiter = AdminGate(token, admin_token, PROBES), CapacityLimiter(PAGES_AT_ONCE)
        self._list_limiter = CapacityLimiter(WHOLE_LISTS_AT_ONCE)  # These may take long, and must not hold up pages.
        self.api = CampaignsApi(follower, self.briefs, self._gate)
        self._working: set[int] = set()
        self._headers = {
            "content-security-policy": content_policy(live=True),
            "x-content-type-options": "nosniff",
            "referrer-policy": "no-referrer",
            "cross-origin-resource-policy": "same-origin",
            "cache-control": "no-store",
        }

    @property
    def busy(self) -> bool:
        """Whether a page or a change is being made."""
        return bool(self._working) or self.api.changes.is_working

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        response: Response
        path = scope["path"]
        if is_for_the_api(path):
            response = await self.api.respond(Request(scope, receive))
        elif refusal := self._gate.page_refusal(path, dict(scope["headers"])):
            text, headers = (LOG_IN, ASK_FOR_LOGIN) if refusal.status == 401 else (refusal.text, None)
            response = PlainTextResponse(f"{text}\n", refusal.status, headers)
        elif scope["method"] not in ("GET", "HEAD"):
            response = PlainTextResponse("These pages are read-only.\n", 405, {"allow": "GET, HEAD"})
        elif path in PROBES:
            fine = path == "/healthz" or self.follower.board.loaded
            response = PlainTextResponse("ok\n" if fine else "not ready\n", 200 if fine else 503)
        else:
            query = QueryParams(scope["query_string"])
            limiter = self._list_limiter if path == "/" and query.get("format") else self._limiter
            response = await to_thread.run_sync(self.respond, path, query, limiter=limiter)
        response.headers.update(self._headers)
        await response(scope, receive, send)

    def respond(self, path: str, query: QueryParams) -> Response:
        name = path[len(CAMPAIGNS) :] or query.get("name") if path.startswith(CAMPAIGNS) else None
        try:
            with self._at_work():
                if name:
                    return self._campaign(name, query)
                if path == "/":
                    return self._list(query)
        except AdbanditError as error:
            back = ("Back to the campaign", campaign_url(name, list=query.get("list"))) if name else TO_THE_LIST
            return self._message(400, "That cannot be shown", str(error), back)
        if path.rstrip("/") == CAMPAIGNS.rstrip("/"):
            return RedirectResponse("/")
        return self._message(404, "There is no such page", "Check the address.", TO_THE_LIST)

    @contextmanager
    def _at_work(self) -> Iterator[None]:
        self._working.add(thread := threading.get_ident())
        try:
            yield
        finally:
            self._working.discard(thread)

    def _list(self, query: QueryParams) -> Response:
        choice = listing.Selection(query.get("q", ""), query.get("sort", ""), query.get("show", ""))
        board, as_csv = self.follower.current_board(), _one_of(query, "format", "csv")
        if not board.loaded and (as_csv or not board.entries):
            return self._not_loaded(503 if as_csv else 200)
        rows = listing.rows_of(board.entries, self.briefs.known, self.follower.clock.now_ms())
        searched = choice.searched(rows)
        if as_csv:
            return self._list_as_csv(choice, searched, board)
        if not rows:
            return self._message(
                200, "No campaigns yet", " ".join(["Declare some with `adbandit apply FILE`.", *board.undeclared])
            )
        page = Page.of(choice.of(rows), _page_number(query))
        pending = [row.entry.overview.name for row in searched if row.is_pending]
        if choice.goes_by_verdicts:  # Any of them may belong on this page.
            self.briefs.want(pending[:PAGE_ROWS])
        self.briefs.want(row.entry.overview.name for row in page.rows)
        html = render(
            "list.html",
            live=self.follower.freshness(board),
            demo=self._demo,
            choice=choice,
            undeclared=board.undeclared,
            page=page,
            tally=listing.tally(searched),
            pending=len(pending),
            lags=[row.lag_seconds for row in searched if row.is_old],
            with_revenue=any(row.entry.overview.revenue for row in rows),
        )
        return HTMLResponse(html)

    def _list_as_csv(self, choice: listing.Selection, searched: list[listing.ListRow], board: Board) -> Response:
        try:
            rows = self.briefs.completed(searched, CSV_SECONDS)
        except VerdictsPendingError as error:
            live, back = self.follower.freshness(), choice.url()
            html = render("not_ready.html", live=live, demo=self._demo, text=str(error), back=back)
            return HTMLResponse(html, 503, {"retry-after": RETRY_SECONDS, "refresh": RETRY_SECONDS})
        live = self.follower.freshness(board)
        return _download(sheets.by_campaign(choice.of(rows), live.now_ms), "campaigns", "csv", live)

    def _campaign(self, name: str, query: QueryParams) -> Response:
        number, came_from = _page_number(query), query.get("list", "")
        format, table = _one_of(query, "format", "csv", "html"), _one_of(query, "table", "days", "ads")
        by = By(query["by"]) if _one_of(query, "by", *By) else None
        try:
            span = Span.parse(query.get("from"), query.get("to"))
        except AdbanditError as error:
            return self._wrong_range(name, query, str(error))
        if not (subject := self.follower.subject(name)):
            if not self.follower.board.loaded:
                return self._not_loaded(503)
            text = f"No campaign is named {name!r}. It may have been retired."
            return self._message(404, "There is no such campaign", text, ("Search for it", url("/", q=name)))
        stem, live = "-".join([name, *span.query.values()]), self.follower.freshness(subject)
        if format == "csv" and table == "ads":
            return _download(sheets.by_ad(subject.case, span), f"{stem}-ads", format, live)
        if format == "csv":
            by = by or By.DAY
            return _download(sheets.over_time(subject.case, span, by), f"{stem}-{by}s", format, live)
        view = CampaignView(subject, span, by, came_from)
        if format == "html":
            return _download(view.html(live.now_ms, demo=self._demo).encode(), stem, format, live)
        return HTMLResponse(view.html(live.now_ms, live, number, self._demo))

    def _wrong_range(self, name: str, query: QueryParams, text: str) -> Response:
        html = render(
            "wrong_range.html",
            live=self.follower.freshness(),
            demo=self._demo,
            name=name,
            text=text,
            first=query.get("from"),
            last=query.get("to"),
            kept={key: query[key] for key in ("by", "list") if query.get(key)},
            back=list_url(query.get("list", "")),
        )
        return HTMLResponse(html, 400)

    def _not_loaded(self, status: int) -> Response:
        return self._message(status, "Nothing to show yet", "The results appear here once they have been read.")

    def _message(self, status: int, title: str, text: str, back: tuple[str, str] | None = None) -> Response:
        html = render(
            "message.html", live=self.follower.freshness(), demo=self._demo, title=title, text=text, back=back
        )
        return HTMLResponse(html, status)


def _page_number(query: QueryParams) -> int:
    if not re.fullmatch("[1-9][0-9]{0,8}", text := query.get("page") or "1"):
        raise AdbanditError(f"`page` must be a number from 1, and not {text!r}.")
    return int(text)


def _one_of(query: QueryParams, key: str, *allowed: str) -> str | None:
    if (value := query.get(key)) and value not in allowed:
        raise AdbanditError(f"`{key}` must be {' or '.join(allowed)}, and not {value!r}.")
    return value


def _download(body: bytes, stem: str, format: str, live: Freshness) -> Response:
    name = re.sub(r"[^\w-]+", "_", stem)[:120].strip("_-") or "campaign"
    if live.from_snapshot:  # Whoever opens the file later sees no header.
        until = datetime.fromtimestamp(live.complete_until_ms // 1000, UTC)
        name += f"-as-of-{until:%Y%m%dT%H%M%SZ}" if live.complete_until_ms else "-incomplete"
    headers = {"content-disposition": f"attachment; filename*=UTF-8''{quote(name)}.{format}"}
    return Response(body, media_type=f"text/{format}", headers=headers | age_header(live.age_seconds))
