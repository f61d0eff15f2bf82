"""The pages of an app in memory, a campaign with weeks of history, and a browser."""

import random
import shutil
import threading
from contextlib import contextmanager

import uvicorn
from starlette.datastructures import QueryParams

from consumer.web.http import server
from consumer.web.ui.follower import JournalFollower
from consumer.web.ui.site import Site
from tests.support.needs import unavailable
from tests.support.rigs import click, conversion, impression, wait_for

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


class Pages:
    """Nothing in it runs by itself."""

    def __init__(self, app, token=None, connect=None):
        self.app = app
        self.site = Site(JournalFollower(connect or (lambda: app.cluster), app.settings, app.clock), token)

    def follow(self):
        for _ in range(3):
            self.app.clock.sleep(6)
            self.site.follower.step()
        return self

    def settle(self):
        self.follow()
        for _ in self.site.follower.board.entries:
            self.site.briefs.step()
        return self

    def get(self, path="/", status=200, **query):
        response = self.site.respond(path, QueryParams({key.rstrip("_"): value for key, value in query.items()}))
        assert response.status_code == status
        return response.body.decode("utf-8-sig")

    @contextmanager
    def served(self):
        running = uvicorn.Server(uvicorn.Config(self.site, interface="asgi3", lifespan="off", log_config=None))
        with server.listen("127.0.0.1", 0, None) as listener:
            thread = threading.Thread(target=running.run, args=([listener],))
            thread.start()
            try:
                wait_for(lambda: running.started)
                yield server.url_of(listener)
            finally:
                running.should_exit = running.force_exit = True
                thread.join()


def serve_a_day(app, campaign, rates, visitors, value=0):
    """At the worker's own weights, with a tenth held out. `rates` has each ad's on mobile and on desktop."""
    now = app.clock.now_ms()
    luck, shown, clicks, orders = random.Random(now), [], [], []
    weights = app.recommendation(campaign)["weights"]
    for number, chosen in enumerate(luck.choices(list(weights), list(weights.values()), k=visitors)):
        id, held, device = f"{now}-{number}", luck.random() < 0.1, luck.randrange(2)
        ad, context = luck.choice(list(weights)) if held else chosen, {"device": ("mobile", "desktop")[device]}
        shown.append(impression(id, ad, campaign, timestamp=now, holdout=held, context=context, visitor=id))
        if luck.random() < rates[ad][device]:
            clicks.append(click(id, campaign, timestamp=now))
            if value and luck.random() < 0.3:
                amount = f"{value * luck.uniform(0.5, 1.5):.2f}"
                orders.append(conversion(id, id, amount, campaign, timestamp=now, currency="EUR"))
    app.feed(shown, clicks, conversions=orders)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        unavailable("Chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=QUIET) as browser:
        yield browser
