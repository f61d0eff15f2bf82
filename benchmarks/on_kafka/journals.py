"""Fills a journal directly, for measurements that need a large state and not the work of getting there."""

from contextlib import closing

import numpy as np

from consumer.journal import record
from consumer.journal.entry import Entry, Events, Section
from consumer.journal.hashing import ad_target, shard_of
from consumer.journal.rows import ROW
from tests.support.rigs import KafkaApp

CAMPAIGNS = {f"campaign-{c}": {"ads": [f"ad-{a}" for a in range(10)]} for c in range(100)}


def fill_journal(app: KafkaApp, ids: int, rows_per_record: int) -> None:
    """Declares the campaigns, and spreads this many impressions evenly over the shards."""
    app.apply(CAMPAIGNS)
    topic, random = app.settings.topic("journal"), np.random.default_rng(0)
    shards = len(app.partitions(topic))
    with closing(app.cluster.writer()) as writer:
        for shard in range(shards):
            own = [name for name in CAMPAIGNS if shard_of(name, shards) == shard]
            targets = np.array([ad_target(name, ad) for name in own for ad in CAMPAIGNS[name]["ads"]], np.uint64)
            for done in range(0, ids // shards, rows_per_record):
                count, now = min(rows_per_record, ids // shards - done), app.clock.now_ms()
                rows = np.zeros(count, ROW)
                rows["key"], rows["target"] = random.integers(0, 2**64, count, np.uint64), random.choice(targets, count)
                rows["time"], rows["offset"] = now, np.arange(done, done + count)
                events = Events(rows, [Section(f"{0:032}:0", count, done + count)])
                writer.send(topic, record.encode(Entry(shards, now, events)), partition=shard)
                if done % 100_000 < rows_per_record:
                    writer.flush()
        writer.flush()
