"""Runs the pages and the campaigns API, with the threads that keep them up to date."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from adbandit._errors import AdbanditError
from adbandit._kafka import connect
from consumer.clock import Clock
from consumer.config.settings import Settings
from consumer.ports.access import MAKE_A_TOKEN, read_admin_token, read_results_token
from consumer.web.http import server
from consumer.web.ui.follower import JournalFollower
from consumer.web.ui.site import Site

log = logging.getLogger(__name__)

GIVE_WAY_SECONDS, MOST_TIMES_GIVING_WAY = 0.02, 25


@contextmanager
def repeating(step: Callable[[], float]) -> Iterator[None]:
    """Each step says how long to wait. An exit need not wait for the thread, since only open requests make it write."""
    stopping = threading.Event()

    def run() -> None:
        while not stopping.wait(step()):
            pass

    threading.Thread(target=run, daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


def renew_between_pages(site: Site) -> float:
    """Pages get the interpreter first, but a steady stream of them cannot stop the verdicts."""
    for _ in range(MOST_TIMES_GIVING_WAY):
        if not site.busy:
            break
        site.follower.clock.sleep(GIVE_WAY_SECONDS)
    try:
        return site.briefs.step()
    except Exception:  # Every other campaign needs this thread to go on.
        log.exception("A verdict could not be renewed.")
        return 1


def read_ui_token(settings: Settings) -> str | None:
    """Where `http_token` is set, pages without a password would be open to the ad servers that hold it."""
    token = read_results_token(settings, "ui_token")
    if token is None and (settings.http_token or settings.http_token_file):
        raise AdbanditError(
            "http_token is for ad servers, and does not open the results pages. "
            f"Give the pages their own in ADBANDIT_UI_TOKEN or ui_token_file. {MAKE_A_TOKEN}"
        )
    return token


def serve(settings: Settings) -> None:
    """Runs until SIGTERM or Ctrl-C."""
    server.exit_on_signals()
    token, connection = read_ui_token(settings), settings.connection()
    admin_token = read_admin_token(settings)
    site = Site(JournalFollower(lambda: connect(connection), settings, Clock()), token, admin_token)
    with (
        server.listen(settings.http_host, settings.ui_http_port, token, "ui_token") as listener,
        repeating(site.follower.step),
        repeating(site.api.questions.step),
        repeating(site.api.changes.step) if admin_token else nullcontext(),
        repeating(lambda: renew_between_pages(site)),
    ):
        log.info("Serving the results at %s", server.url_of(listener))
        if admin_token:
            log.info("With admin_token, campaigns can be changed at %s/v1/campaigns", server.url_of(listener))
        server.run(site, listener)
