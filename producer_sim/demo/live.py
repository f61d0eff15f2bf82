"""The demo that keeps running: a worker, synthetic traffic and the results pages."""

import shlex
import threading
from contextlib import closing

from adbandit._kafka import connect
from consumer.cli.terminal import say
from consumer.clock import Clock
from consumer.config.settings import Settings
from consumer.pages.demo import Demo
from consumer.web.http import server
from consumer.web.ui.follower import JournalFollower
from consumer.web.ui.service import renew_between_pages, repeating
from consumer.web.ui.site import Site
from consumer.worker.loop import Worker
from producer_sim.brokers.memory import MemoryCluster
from producer_sim.demo.surroundings import as_typed, scratch_app
from producer_sim.drivers.lockstep import play
from producer_sim.drivers.runners import own_worker
from producer_sim.drivers.storefront import PAST_DAYS, WORLDS, Storefront

TICK_SECONDS = 0.01
INPUTS = ("impressions", "clicks", "conversions")
ABOUT = Demo("Its campaigns, visitors and orders are synthetic.")


def run_live_demo(base: Settings, seed: int) -> None:
    """Runs until SIGTERM or Ctrl-C."""
    clock = Clock()
    shops = [Storefront(campaign, seed, clock) for campaign in WORLDS]
    server.exit_on_signals()
    with server.listen("127.0.0.1", base.ui_http_port, None) as listener, scratch_app(base, sales=True) as on_kafka:
        settings, memory = on_kafka or Settings(conversions_topic="conversions"), MemoryCluster(clock)
        follower = JournalFollower(lambda: connect(settings.connection()) if on_kafka else memory, settings, clock)
        site, url = Site(follower, None, demo=ABOUT), server.url_of(listener)
        threading.Thread(target=server.run, args=(site, listener), daemon=True).start()
        say(f"{len(shops)} synthetic campaigns get {PAST_DAYS} days of history, and then live traffic.")
        say(f"\nOpen {url} to watch them. Ctrl-C stops the demo.\n")
        say(how_to_ask(on_kafka, url, shops[0].campaign))
        with repeating(lambda: renew_between_pages(site)):
            if on_kafka:
                cluster = connect(settings.connection())
                with (
                    own_worker(settings) as check,
                    closing(cluster),
                    repeating(site.follower.step),
                    repeating(site.api.questions.step),
                ):
                    play(cluster, settings, shops, check)
            else:
                worker = Worker(memory, settings, clock)
                play(memory, settings, shops, lambda: _tend(memory, settings, worker, site))


def how_to_ask(on_kafka: Settings | None, url: str, campaign: str) -> str:
    """The command that gives a campaign's result in another terminal. It holds no credentials."""
    if not on_kafka:
        why = "`adbandit status` cannot reach a broker in memory. In another terminal, this gives its JSON:"
        return f"{why}\n\n    curl {url}/v1/campaigns/{campaign}/result"
    topics = [f"ADBANDIT_{role.upper()}_TOPIC={on_kafka.topic(role)}" for role in INPUTS]
    flags = ["--bootstrap-servers", on_kafka.bootstrap_servers, "--app-id", on_kafka.app_id]
    command = " ".join([*topics, as_typed("adbandit"), "status", shlex.join(flags)])
    needs_login = on_kafka.security_protocol != Settings().security_protocol
    where = "In another terminal, with the same settings for logging in" if needs_login else "In another terminal"
    return f"{where}:\n\n    {command}"


def _tend(memory: MemoryCluster, settings: Settings, worker: Worker, site: Site) -> None:
    """The broker in memory serves one thread, and forgets no input by itself."""
    worker.step()
    site.follower.step()
    site.api.questions.step(idle_seconds=0)
    for partition, commit in memory.commits[settings.app_id].items():
        if partition.topic in settings.input_topics:
            memory.trim(partition, commit.offset)
    memory.clock.sleep(TICK_SECONDS)
