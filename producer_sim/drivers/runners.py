"""Runs replays against a worker of our own, or against the user's, with a progress bar."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from rich.progress import Progress

from adbandit._kafka import connect
from adbandit._kafka.api import Cluster
from consumer.cli.terminal import err
from consumer.clock import Clock
from consumer.config.settings import Settings
from consumer.worker.loop import Worker
from consumer.worker.service import Service
from producer_sim.brokers.memory import MemoryCluster
from producer_sim.drivers.lockstep import play
from producer_sim.drivers.player import Player


def play_with_progress(
    cluster: Cluster,
    settings: Settings,
    replays: Sequence[Player],
    tend: Callable[[], object] = lambda: None,
    narrate: Callable[[], object] | None = None,
) -> None:
    """`narrate` shows the progress in the place of the bars."""
    without_bars = narrate is not None or not err.is_terminal
    with Progress(console=err, transient=True, refresh_per_second=4, disable=without_bars) as progress:
        bars = [(progress.add_task(replay.label, total=replay.rounds), replay) for replay in replays]

        def between_polls() -> None:
            tend()
            if narrate:
                narrate()
            for bar, replay in bars:
                progress.update(bar, completed=replay.served)

        play(cluster, settings, replays, between_polls)


def play_in_process(replays: Sequence[Player], narrate: Callable[[], object] | None = None) -> Cluster:
    """Returns the broker, which holds the app under the default settings."""
    clock, settings = Clock(), Settings(linger_seconds=0)
    cluster = MemoryCluster(clock)
    play_with_progress(cluster, settings, replays, Worker(cluster, settings, clock).step, narrate)
    return cluster


@contextmanager
def own_worker(settings: Settings) -> Iterator[Callable[[], object]]:
    """Gives a function that raises the worker's error, if it has failed."""
    clock = Clock()
    service = Service(Worker(connect(settings.connection()), settings, clock), clock)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(service.run)
        try:
            yield lambda: running.done() and running.result()
        finally:
            service.stopping.set()


def play_with_own_worker(
    settings: Settings, replays: Sequence[Player], narrate: Callable[[], object] | None = None
) -> None:
    with own_worker(settings) as check, closing(connect(settings.connection())) as cluster:
        play_with_progress(cluster, settings, replays, check, narrate)
