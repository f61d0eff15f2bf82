"""Steady traffic in real time, served the way a real ad server would: through the client, without waiting."""

from contextlib import closing, suppress
from dataclasses import asdict

from adbandit import Client
from adbandit._errors import AdbanditError, Unavailable
from adbandit._kafka.api import Cluster
from consumer.admin.campaigns import commands as campaigns
from consumer.cli.terminal import note
from consumer.clock import Clock
from consumer.config.campaigns_file import CampaignsFile
from consumer.config.settings import Settings
from producer_sim.drivers.lockstep import NO_WORKER, PATIENCE_SECONDS
from producer_sim.drivers.player import Outbox
from producer_sim.drivers.replay import Replay

TICK_SECONDS = 0.05


def serve_steadily(cluster: Cluster, settings: Settings, replay: Replay, per_second: float, loop: bool) -> None:
    clock = Clock()
    campaigns.apply(cluster, settings, CampaignsFile(campaigns={replay.campaign: replay.spec}), clock)
    client = Client(topic=settings.topic("recommendations"), **asdict(settings.connection()))
    with client, suppress(KeyboardInterrupt):
        deadline = clock.monotonic() + PATIENCE_SECONDS
        while client.age_seconds(replay.campaign) is None:
            if clock.monotonic() > deadline:
                raise AdbanditError(NO_WORKER)
            clock.sleep(TICK_SECONDS)
        while not replay.finished:
            try:
                _serve(cluster, settings, replay, client, per_second, loop)
            except Unavailable as error:
                if not loop:
                    raise
                note(f"{error} Trying again.")


def _serve(cluster: Cluster, settings: Settings, replay: Replay, client: Client, per_second: float, loop: bool) -> None:
    clock, places = Clock(), {ad: place for place, ad in enumerate(replay.spec.ads)}
    owed, then = 0.0, clock.monotonic()
    with closing(cluster.writer()) as writer:
        outbox = Outbox(writer, settings)
        while loop or replay.served < replay.rounds or replay.clicks_underway:
            now = clock.monotonic()
            owed, then = min(owed + (now - then) * per_second, per_second + 1), now
            while owed >= 1 and (loop or replay.served < replay.rounds):
                owed -= 1
                if choice := client.choose(replay.campaign, f"{replay.spec.seed}/{replay.served}", places):
                    replay.show(places[choice.ad], clock.now_ms(), outbox)
            replay.send_clicks(clock.now_ms() + 1, outbox)
            writer.flush()
            clock.sleep(TICK_SECONDS)
    replay.finished = True
