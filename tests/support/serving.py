"""A real `adbandit serve` process."""

import http.client
import json
import subprocess
import sys
from contextlib import closing
from urllib.parse import quote

from producer_sim.brokers.local import free_ports
from tests.support.rigs import WorkerProcess, clean_environment, recommendation

FLAGS = "/ofrep/v1/evaluate/flags"
TOKEN = "a-token-for-the-tests"
SERVE = (sys.executable, "-m", "consumer", "serve")
WORKER = (sys.executable, "-m", "consumer", "run")


def publish(app, campaign, weights, **more):
    with closing(app.cluster.writer()) as writer:
        value = recommendation(weights, campaign=campaign, **more)
        writer.send(app.settings.topic("recommendations"), value, campaign.encode(), 0)
        writer.flush()


class ServeProcess(WorkerProcess):
    """The app stops it along with its workers."""

    def __init__(self, app, token=None, command=SERVE, cwd=None):
        [self.port] = free_ports(1)
        self.url, self.token = f"http://127.0.0.1:{self.port}", token
        self._log = app.folder / f"serve-{len(app.workers)}.log"
        env = clean_environment() | app.env | {"ADBANDIT_HTTP_TOKEN": token or ""}
        with self._log.open("wb") as log:
            command = [*command, "--http-port", str(self.port)]
            self.process = subprocess.Popen(command, env=env, cwd=cwd, stdout=log, stderr=log)
        app.workers.append(self)

    def request(self, path, body=None, headers=None, method="POST"):
        """Gives the status, the JSON or None, and the headers."""
        if headers is None:
            headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
            response = connection.getresponse()
            text, is_json = response.read(), response.getheader("Content-Type") == "application/json"
            return response.status, json.loads(text) if is_json else None, response.headers

    def post(self, path, body, **headers):
        """To a /v1 route. Gives the status and the JSON."""
        usual = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self.token}"} if self.token else {})
        return self.request(path, body, usual | headers)[:2]

    def decide(self, campaign="summer", **more):
        return self.post("/v1/decisions", {"campaign": campaign, **more})

    def send(self, **lists):
        return self.post("/v1/events", lists)

    def evaluate(self, campaign, **context):
        return self.request(f"{FLAGS}/{quote(campaign, safe='')}", {"context": context})[:2]
