"""An installation of many month-old campaigns, without the month that it takes to get there."""

import itertools
from contextlib import closing
from functools import cache
from unittest.mock import Mock

import numpy as np

from adbandit._kafka.api import TopicPlan
from consumer.journal.exported_campaign import ExportedCampaign
from consumer.journal.hashing import shard_of
from consumer.learner.commands.import_ import Import
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard
from consumer.storage.keeper import Keeper
from consumer.storage.link import Link
from consumer.storage.snapshot import Snapshot
from consumer.storage.state import finish
from consumer.storage.topics import prepare_topics
from policies.counts.zone import DAY_MS
from tests.support.rigs import KafkaApp, MemoryApp, click, conversion, impression
from tests.worlds.audiences import MIXES

ADS = [f"ad-{number}" for number in range(10)]
FEATURES = list(MIXES)[:3]
SPEC = {"ads": ADS, "context": FEATURES, "reward": "revenue"}
DAYS, IMPRESSIONS = 30, 60_000
# How much the ads' click rates differ, and how much the first feature changes them.
KINDS = [(0, 0), (0.1, 0), (0.4, 0), (0.2, 0.6)]


def contexts(random: np.random.Generator, count: int) -> list[dict[str, str]]:
    codes = [random.choice(len(MIXES[name]), count, p=MIXES[name]).tolist() for name in FEATURES]
    return [
        {name: f"{name}-{code}" for name, code in zip(FEATURES, own, strict=True)} for own in zip(*codes, strict=True)
    ]


@cache
def month_old(spread: float, by_segment: float, now_ms: int) -> ExportedCampaign:
    """Learned from events by a real worker. One click in ten has an order."""
    app, random = MemoryApp(conversions_topic="conversions"), np.random.default_rng(0)
    app.clock.sleep((now_ms - app.clock.now_ms()) / 1000)
    app.apply({"summer": SPEC})
    rates = 0.03 * np.exp(random.normal(0, spread, len(ADS)))
    tastes = {f"{FEATURES[0]}-{code}": np.exp(random.normal(0, by_segment, len(ADS))) for code in range(100)}
    times = np.linspace(now_ms - DAYS * DAY_MS, now_ms - 60_000, IMPRESSIONS).astype(int).tolist()
    impressions, clicks, orders = [], [], []
    for number, (at, context) in enumerate(zip(times, contexts(random, IMPRESSIONS), strict=True)):
        ad = int(random.integers(len(ADS)))
        impressions.append(impression(number, ADS[ad], timestamp=at, context=context))
        if random.random() < rates[ad] * tastes[context[FEATURES[0]]][ad]:
            clicks.append(click(number, timestamp=at + 3_000))
            if random.random() < 0.1:
                orders.append(conversion(number, timestamp=at + 50_000, value=round(random.lognormal(3.5, 0.7), 2)))
    app.send(impressions, clicks, conversions=orders)
    while app.status()["ledger"]["read"] < len(impressions) + len(clicks) + len(orders):
        app.step()
    return app.export(with_ids=False).campaigns["summer"].model_copy(update={"cut": None})


def _distinct(campaign: ExportedCampaign, number: int) -> ExportedCampaign:
    """A snapshot would hold equal histories only once."""
    assert campaign.history
    history = campaign.history.model_copy(update={"last_click_ms": campaign.history.last_click_ms - number})
    return campaign.model_copy(update={"history": history})


def install(app: KafkaApp, campaigns: int) -> list[str]:
    """Writes them as snapshots into an app that has nothing yet, and returns their names."""
    app.with_conversions()
    for topic in app.settings.input_topics:
        app.cluster.create(TopicPlan(topic, 4, 1, {}))
    layout, now_ms = prepare_topics(app.cluster, app.settings), app.clock.now_ms()
    kinds = itertools.cycle(month_old(*kind, now_ms) for kind in KINDS)
    named = {f"campaign-{number}": _distinct(next(kinds), number) for number in range(campaigns)}
    with closing(app.cluster.writer()) as writer:
        for number in range(layout.shards):
            shard = Shard(Outline(number, layout.shards))
            own = {name: each for name, each in named.items() if shard_of(name, layout.shards) == number}
            Import(campaigns=own, with_sales=True).apply(shard.outline, shard, now_ms)
            shard.outline.changes.undoable.clear()  # As if they had been counted here.
            shard.counts.drop_what_cannot_be_undone()
            link = Link(app.cluster, Mock(), writer, layout)
            finish(Keeper().store(link, Snapshot.of(shard, layout.journal.id, now_ms), read_to=0))
    app.apply(dict.fromkeys(itertools.islice(named, 1), SPEC))  # Workers read no input before a first `apply`.
    return list(named)
