"""A snapshot's parts are where its signpost says, with the offsets that real Kafka and each client report."""

from contextlib import closing

import numpy as np

from consumer.learner.counts import packed_history
from consumer.storage import signposts, snapshot_store
from consumer.storage.keeper import Keeper
from consumer.storage.link import Link
from consumer.storage.restore import StartingPoint
from consumer.storage.snapshot import Depth, Snapshot
from consumer.storage.state import finish, read_shards
from consumer.storage.topics import existing_layout
from policies.counts.history import NO_CLICK


def test_a_history_of_an_earlier_snapshot_is_fetched_alone(app, client, monkeypatch):
    monkeypatch.setattr(packed_history, "LEAST_LARGE_BYTES", 0)
    monkeypatch.setattr(snapshot_store, "PART_BYTES", 200)
    monkeypatch.delattr(signposts.StoredSnapshot, "_whole_shelf")
    app.configure(client=client, shards=1)
    app.apply({"idle": {"ads": ["A"]}, "busy": {"ads": ["A"]}})
    layout, keeper = existing_layout(app.cluster, app.settings), Keeper()
    [shard] = read_shards(app.cluster, layout, StartingPoint.shard)

    def show(name, count):
        history = shard.counts.history(shard.catalog.campaigns[name])
        history.add(np.zeros(count, np.int64), np.full(count, app.clock.now_ms()), np.full(count, NO_CLICK))

    show("idle", 7)
    with closing(app.cluster.writer()) as writer:
        link, receipts = Link(app.cluster, None, writer, layout), []
        for _ in range(3):
            show("busy", 10)
            finish(keeper.store(link, Snapshot.of(shard, layout.journal.id, app.clock.now_ms()), read_to=0))
            receipts.append(keeper.newest)
    assert receipts[0].keys & receipts[2].keys

    [origin] = signposts.follow_signposts(app.cluster, layout, [0], Depth.OUTLINE)
    found = origin.shard()
    totals = {name: found.counts.history(each).counts.sum() for name, each in found.catalog.campaigns.items()}
    assert totals == {"idle": 7, "busy": 30}
