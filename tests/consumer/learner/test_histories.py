"""A packed history stays as it is while few events come, and never hides a change."""

import pytest

from consumer.learner.counts import packed_history
from consumer.learner.shard import Shard
from tests.support.rigs import MemoryApp, click, conversion, impression
from tests.support.state import nonzero_tables


@pytest.mark.parametrize("is_put_away", [False, True])
def test_several_kinds_of_queue_are_kept_beside_a_packed_history(monkeypatch, is_put_away):
    monkeypatch.setattr(packed_history, "LEAST_LARGE_BYTES", 0)
    app = MemoryApp(shards=1, conversions_topic="orders")
    app.apply()
    times = range(app.clock.ms, app.clock.ms - 1000 * 3_333_333, -3_333_333)
    app.feed([impression(at, "AB"[at % 2], timestamp=at) for at in times])
    [shard] = app.workers[0].shards.live
    campaign, histories = shard.catalog.campaigns["summer"], shard.counts.histories
    shard.counts.history(campaign)
    [before] = histories.save().blobs
    if is_put_away:
        histories.put_away(campaign.number)

    app.feed([impression("x")], [click("x")], conversions=[conversion("x", "order", 5)])
    live = nonzero_tables(shard.counts.history(campaign))
    saved = shard.save()
    assert saved["histories"].blobs == [before]
    assert all(len(saved["histories"].arrays[f"later_{kind}queues"]) for kind in ("", "order_"))
    assert nonzero_tables(Shard.restored(saved).counts.history(campaign)) == live

    shard.counts.history(campaign).level += 1
    app.feed([impression("y")])
    shard.counts.history(campaign)
    assert histories.save().blobs != [before]
