"""Runs a worker as a service: the loop, backoff, signals and the HTTP endpoints."""

import logging
import os
import signal
import threading
from collections.abc import Iterable
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app

from adbandit._errors import Unavailable
from adbandit._kafka import connect
from adbandit._retry import Backoff
from consumer.clock import Clock
from consumer.config.settings import Settings
from consumer.ports.access import Gate, Refusal, read_results_token
from consumer.worker.loop import Worker
from consumer.worker.metrics import WorkerCollector
from consumer.worker.port import Port, headers_of

log = logging.getLogger(__name__)

STUCK_SECONDS = 120  # Above the timeouts of any one step.
STOP_SECONDS = 8
MAX_BACKOFF_SECONDS = 10
# Without a failure. A worker that fails soon after each start must not keep the group rebalancing.
SETTLED_SECONDS = 30
PLAIN_TEXT = ("Content-Type", "text/plain; charset=utf-8")


class Service:
    def __init__(self, worker: Worker, clock: Clock, gate: Gate | None = None) -> None:
        self._worker, self._clock = worker, clock
        self._gate = gate or Gate(token=None)
        self._stepped_at = clock.monotonic()
        self.stopping = threading.Event()
        registry = CollectorRegistry()
        self._collector = WorkerCollector(worker, clock)
        registry.register(self._collector)
        ProcessCollector(registry=registry)
        self._metrics = make_wsgi_app(registry)

    def run(self) -> None:
        backoff, failed_at = Backoff(MAX_BACKOFF_SECONDS), self._stepped_at
        try:
            while not self.stopping.is_set():
                try:
                    self._worker.step()
                    if self._stepped_at - failed_at > SETTLED_SECONDS:
                        backoff.succeeded()
                except Unavailable as error:
                    seconds = backoff.failed()
                    log.warning("%s Connecting again in %.1f s.", str(error), seconds)
                    self.stopping.wait(seconds)
                    failed_at = self._clock.monotonic()
                self._stepped_at = self._clock.monotonic()
            self._worker.stop()
        finally:
            self._worker.disconnect()

    def renew_verdicts(self) -> None:
        """Runs on a thread of its own, since one verdict may take too long for the loop."""
        while not self.stopping.is_set():
            if self._worker.publisher.in_first_round:  # Ad servers are waiting for that.
                self.stopping.wait(1)
                continue
            try:
                self.stopping.wait(self._collector.answers.renew_between_scrapes())
            except Exception:
                log.exception("A verdict could not be renewed. The next scrape asks for it again.")

    def respond(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        """The probes give nothing away, so they answer anyone."""
        match environ["PATH_INFO"]:
            case "/metrics":
                refusal = self._gate.refusal("/metrics", headers_of(environ))
                if refusal:
                    return _refuse(refusal, start_response)
                return self._metrics(environ, start_response)
            case "/healthz":
                stuck = self._clock.monotonic() - self._stepped_at > STUCK_SECONDS
                status, text = ("503 Service Unavailable", "stuck") if stuck else ("200 OK", "ok")
            case "/readyz":
                ready = self._worker.ready
                status, text = ("200 OK", "ready") if ready else ("503 Service Unavailable", "not ready")
            case _:
                status, text = "404 Not Found", "See /metrics, /healthz and /readyz."
        start_response(status, [PLAIN_TEXT])
        return [f"{text}\n".encode()]


def _refuse(refusal: Refusal, start_response: StartResponse) -> list[bytes]:
    status = HTTPStatus(refusal.status)
    headers = [PLAIN_TEXT]
    if status is HTTPStatus.UNAUTHORIZED:
        headers.append(("WWW-Authenticate", "Bearer"))
    start_response(f"{status.value} {status.phrase}", headers)
    return [f"{refusal.text} A worker's token is the setting metrics_token.\n".encode()]


def serve(settings: Settings) -> None:
    """Runs until SIGTERM or Ctrl-C."""
    service: Service | None = None

    def give_up() -> None:
        log.warning("Kafka is not answering. Stopping without a last snapshot; nothing is lost.")
        os._exit(0)

    def on_signal(*_: object) -> None:
        if not service:
            raise SystemExit(0)
        service.stopping.set()
        watchdog = threading.Timer(STOP_SECONDS, give_up)
        watchdog.daemon = True
        watchdog.start()

    signal.signal(signal.SIGTERM, on_signal)
    signal.signal(signal.SIGINT, on_signal)
    token = read_results_token(settings, "metrics_token")
    with Port(settings.http_host, settings.http_port) as server:
        clock = Clock()
        service = Service(Worker(connect(settings.connection()), settings, clock), clock, server.gate(token))
        server.set_app(service.respond)
        threading.Thread(target=server.serve_forever, args=[3600], daemon=True).start()
        threading.Thread(target=service.renew_verdicts, daemon=True).start()
        log.info("Serving http://%s:%d/metrics", settings.http_host, server.server_port)
        service.run()
    log.info("Stopped.")
