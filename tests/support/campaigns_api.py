"""The campaigns API: in this process on a broker in memory, or as a real `adbandit ui`."""

import http.client
import json
import sys
import threading
from contextlib import closing, contextmanager
from typing import Any, NamedTuple
from unittest import mock
from urllib.parse import quote

from consumer.web.ui.follower import JournalFollower
from consumer.web.ui.site import Site
from tests.support.pages import Pages
from tests.support.serving import ServeProcess

ADMIN_TOKEN, UI_TOKEN = "the-admin-token-of-the-tests", "the-results-token-of-the-tests"
AS_ADMIN = {"Authorization": f"Bearer {ADMIN_TOKEN}"}


class Answer(NamedTuple):
    status: int
    body: Any
    headers: Any


class Caller:
    def __init__(self, url):
        self.url = url

    def request(self, method, path, body=None, headers=AS_ADMIN):
        with closing(http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=300)) as connection:
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
            response = connection.getresponse()
            text, is_json = response.read(), response.getheader("Content-Type") == "application/json"
            return Answer(response.status, json.loads(text) if is_json else text, response.headers)

    def call(self, method, name, body=None, action="", headers=AS_ADMIN):
        return self.request(method, f"/v1/campaigns/{quote(name, safe='')}{action}", body, headers)

    def names(self, query="page_size=1000"):
        return [each["name"] for each in self.request("GET", f"/v1/campaigns?{query}").body["campaigns"]]


class MemoryApi(Caller):
    """Its thread takes no step while a test holds `standstill`."""

    def __init__(self, url, site):
        super().__init__(url)
        self.site, self.standstill = site, threading.Lock()


class UiProcess(Caller):
    """The app stops it along with its workers."""

    def __init__(self, app):
        with mock.patch.object(type(app), "env", app.env | {"ADBANDIT_ADMIN_TOKEN": ADMIN_TOKEN}):
            self.process = ServeProcess(app, command=(sys.executable, "-m", "consumer", "ui"))
        super().__init__(self.process.url)


@contextmanager
def api_in_memory(app, token=None, admin_token=ADMIN_TOKEN):
    pages, stopping = Pages(app), threading.Event()
    site = pages.site = Site(JournalFollower(lambda: app.cluster, app.settings, app.clock), token, admin_token)

    def run(api):
        while not stopping.wait(0.002):
            with api.standstill:
                site.api.changes.step(0)
                site.api.questions.step(0)
                site.follower.step()

    with pages.served() as url:
        api = MemoryApi(url, site)
        thread = threading.Thread(target=run, args=(api,))
        thread.start()
        try:
            yield api
        finally:
            stopping.set()
            thread.join()
