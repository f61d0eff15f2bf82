"""The demo that keeps running: a worker, synthetic traffic and the results pages."""

import threading
from contextlib import closing

from adbandit._kafka import connect
from consumer.cli.terminal import say
from consumer.clock import Clock
from consumer.config.settings import Settings
from consumer.web.http import server
from consumer.web.ui.follower import JournalFollower
from consumer.web.ui.service import renew_between_pages, repeating
from consumer.web.ui.site import Site
from consumer.worker.loop import Worker
from producer_sim.brokers.memory import MemoryCluster
from producer_sim.demo.run import scratch_app
from producer_sim.drivers.lockstep import play
from producer_sim.drivers.runners import own_worker
from producer_sim.drivers.storefront import PAST_DAYS, WORLDS, Storefront

TICK_SECONDS = 0.01


def run_live_demo(base: Settings, seed: int) -> None:
    """Runs until SIGTERM or Ctrl-C."""
    clock = Clock()
    shops = [Storefront(campaign, seed, clock) for campaign in WORLDS]
    server.exit_on_signals()
    with server.listen("127.0.0.1", base.ui_http_port, None) as listener, scratch_app(base, sales=True) as on_kafka:
        settings, memory = on_kafka or Settings(conversions_topic="conversions"), MemoryCluster(clock)
        site = Site(
            JournalFollower(lambda: connect(settings.connection()) if on_kafka else memory, settings, clock), None
        )
        threading.Thread(target=server.run, args=(site, listener), daemon=True).start()
        say(f"{len(shops)} synthetic campaigns get {PAST_DAYS} days of history, and then live traffic.")
        say(f"\nOpen {server.url_of(listener)} to watch them. Ctrl-C stops the demo.")
        with repeating(lambda: renew_between_pages(site)):
            if on_kafka:
                cluster = connect(settings.connection())
                with own_worker(settings) as check, closing(cluster), repeating(site.follower.step):
                    play(cluster, settings, shops, check)
            else:
                worker = Worker(memory, settings, clock)
                play(memory, settings, shops, lambda: _tend(memory, settings, worker, site.follower))


def _tend(memory: MemoryCluster, settings: Settings, worker: Worker, follower: JournalFollower) -> None:
    """The broker in memory serves one thread, and forgets no input by itself."""
    worker.step()
    follower.step()
    for partition, commit in memory.commits[settings.app_id].items():
        if partition.topic in settings.input_topics:
            memory.trim(partition, commit.offset)
    memory.clock.sleep(TICK_SECONDS)
