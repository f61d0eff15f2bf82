"""Histories that have records of their own in a snapshot: what is written, what is fetched, and what may go wrong."""

from contextlib import closing

import pytest

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Partition
from consumer.admin.status.read import read_status
from consumer.journal import record
from consumer.learner.counts import packed_history
from consumer.learner.counts.packed_history import PackedHistory
from consumer.storage import signposts, snapshot_store
from consumer.storage.link import Link
from consumer.storage.restore import StartingPoint
from consumer.storage.snapshot import Depth, Snapshot
from consumer.storage.snapshot_store import BLOB_KEY, KEY, Shelf
from consumer.storage.state import finish, read_shards
from consumer.storage.topics import existing_layout
from policies.counts.left_out.sifted import SiftedHistory
from producer_sim.brokers.memory import Log, MemoryReader
from tests.support.rigs import MemoryApp, click, conversion, impression
from tests.support.state import nonzero_tables

SNAPSHOTS = Partition("adbandit.snapshots", 0)
NAMES = ["first", "second", "third"]


@pytest.fixture
def app(monkeypatch):
    """Its worker has written two snapshots of the present counts, and its journal is trimmed."""
    monkeypatch.setattr(packed_history, "LEAST_LARGE_BYTES", 0)
    monkeypatch.setattr(snapshot_store, "PART_BYTES", 700)
    app = MemoryApp(shards=1, conversions_topic="orders")
    app.apply({name: {"ads": ["A", "B"], "window_seconds": 300} for name in NAMES}, grace_seconds=60)
    for size, name in enumerate(NAMES, 1):
        times = range(app.clock.ms, app.clock.ms - size * 100 * 3_333_333, -3_333_333)
        app.feed([impression(at, "AB"[at % 2], name, timestamp=at) for at in times])
    tables(live(app))  # Until a history is read, its events wait in a queue.
    app.wait(500)
    snapshots(app, 2)
    assert app.cluster.logs[Partition("adbandit.journal", 0)].start > 0
    return app


def snapshots(app, count):
    """Returns the hashes of the histories that were written."""
    log = app.cluster.logs[SNAPSHOTS]
    before = len(log.records)
    for _ in range(count):
        app.wait(61)
    matches = (BLOB_KEY.fullmatch(key) for _, _, key, value, *_ in log.records[before:] if value)
    return {match[2] for match in matches if match}


def shelf(app):
    shelf = Shelf(0)
    for batch in app.cluster.reader({SNAPSHOTS: 0}).poll(0):
        shelf.add(batch)
    return shelf


def compact(app):
    log = app.cluster.logs[SNAPSHOTS]
    latest = {each[2]: each for each in log.records}
    log.records = sorted(each for each in latest.values() if each[3] is not None)


def tables(shard):
    return {name: nonzero_tables(shard.counts.history(each)) for name, each in shard.catalog.campaigns.items()}


def stored(app, depth=None):
    [shard] = read_shards(app.cluster, existing_layout(app.cluster, app.settings), StartingPoint.shard, depth=depth)
    return shard


def live(app):
    [shard] = app.workers[0].shards.live
    return shard


def impressions(app, name):
    [result] = read_status(app.cluster, app.settings, app.clock, only=name).campaigns.values()
    return sum(counts.impressions for counts in result.counts.values())


def test_only_a_history_that_has_changed_by_much_is_written_again(app):
    assert snapshots(app, 3) == set()
    app.feed([impression("one more", campaign="third")])
    tables(live(app))
    assert snapshots(app, 3) == set()
    assert tables(stored(app)) == tables(live(app))
    app.feed([impression(n, campaign="second") for n in range(200)])
    tables(live(app))
    assert len(snapshots(app, 3)) == 1
    assert tables(stored(app)) == tables(live(app))


@pytest.mark.parametrize("change", ["reset", "exclude", "zone", "currency"])
def test_a_change_between_two_events_is_saved(app, change):
    app.feed([impression("before", campaign="third")])
    tables(live(app))
    if change == "reset":
        app.command("reset", "third")
    elif change == "exclude":
        app.exclude("third", "2026-05-28", "now")
    elif change == "zone":
        app.apply({"third": {"ads": ["A", "B"], "timezone": "Asia/Kolkata"}})
    else:
        app.feed([], [click("before", "third")], conversions=[conversion("before", "o", 5, "third", currency="EUR")])
    app.feed([impression("after", campaign="third")])
    expected = tables(live(app))
    snapshots(app, 3)
    assert tables(stored(app)) == tables(stored(app, Depth.WHOLE)) == expected


def test_an_idle_history_is_put_away_and_a_restore_unpacks_none_for_good(app):
    assert not live(app).counts.histories._histories
    app.kill()
    app.step(30)
    assert app.recommendation("third")["impressions"] == 300
    assert not live(app).counts.histories._histories
    for n in range(3):
        app.feed([impression(n, campaign="first")])
        live(app).counts.history(live(app).catalog.campaigns["first"])
    assert list(live(app).counts.histories._histories) == [0]


def test_a_command_about_one_campaign_unpacks_no_other_and_reads_no_older_snapshot(app, monkeypatch):
    app.feed([impression(name, campaign=name) for name in NAMES], [click(name, name) for name in NAMES])
    app.feed(conversions=[conversion(name, name, 5, name) for name in NAMES])
    unpacked, unpack, add, bodies = [], PackedHistory.unpack, Shelf.add, set()

    def noting(shelf, batch):
        matches = (KEY.fullmatch(key) for key, value in zip(batch.keys, batch.values, strict=True) if value)
        bodies.update(int(match[1]) for match in matches if match)
        add(shelf, batch)

    monkeypatch.setattr(PackedHistory, "unpack", lambda packed: unpacked.append(packed) or unpack(packed))
    monkeypatch.setattr(Shelf, "add", noting)
    assert impressions(app, "first") == 101
    assert len({each.blob.digest for each in unpacked}) == 1
    unpacked.clear()
    bodies.clear()  # A fetch of a history reads on into whatever follows it.
    app.command("pause", "first", None, True)
    app.apply({"first": {"ads": ["A", "B", "C"]}})
    assert not unpacked
    assert bodies == {app.workers[0].shards.owned[0].keeper.newest.offset}


@pytest.mark.parametrize("damage", [b"junk", None])
def test_the_two_snapshots_share_no_record(app, damage):
    newest, older = app.workers[0].shards.owned[0].keeper.kept
    assert not newest.keys & older.keys
    expected = tables(live(app))
    app.kill()
    for key in filter(BLOB_KEY.fullmatch, newest.keys):
        app.cluster.append(SNAPSHOTS.topic, damage, key, 0)
    compact(app)
    assert tables(stored(app)) == tables(stored(app, Depth.WHOLE)) == expected


def test_an_owner_writes_everything_again_once_another_has_written(app):
    newest, older = app.workers[0].shards.owned[0].keeper.kept
    for key in filter(BLOB_KEY.fullmatch, newest.keys | older.keys):
        app.cluster.append(SNAPSHOTS.topic, None, key, 0)
    start = app.cluster.logs[Partition("adbandit.journal", 0)].start
    snapshots(app, 1)
    assert app.cluster.logs[Partition("adbandit.journal", 0)].start == start
    snapshots(app, 2)
    assert len(list(shelf(app).complete())) == 2
    assert tables(stored(app)) == tables(live(app))


def test_an_earlier_owner_that_wakes_deletes_nothing_that_the_present_one_needs(app):
    frozen = app.workers[0].shards.owned[0]
    app.kill()
    app.step(30)
    snapshots(app, 1)
    kept = app.workers[0].shards.owned[0].keeper.newest
    layout = existing_layout(app.cluster, app.settings)
    with closing(app.cluster.writer()) as writer:
        for number, name in enumerate(NAMES):
            frozen.shard.counts.histories.replace(frozen.shard.catalog.campaigns[name].number, SiftedHistory())
            snapshot = Snapshot.of(frozen.shard, layout.journal.id, number)
            finish(frozen.keeper.store(Link(app.cluster, None, writer, layout), snapshot, read_to=0))
    assert kept.keys <= shelf(app).parts.keys()
    assert [impressions(app, name) for name in NAMES] == [100, 200, 300]


def test_what_no_snapshot_needs_is_deleted(app):
    app.command("retire", ["third"])
    app.command("delete", ["third"])
    app.kill()
    app.wait(30)
    snapshots(app, 3)
    newest, older = app.workers[0].shards.owned[0].keeper.kept
    assert shelf(app).parts.keys() == newest.keys | older.keys
    assert len(shelf(app).blobs()) == 2


def test_a_copy_of_the_topic_with_other_offsets_is_read(app):
    compact(app)
    records, app.cluster.logs[SNAPSHOTS] = app.cluster.logs[SNAPSHOTS].records, Log()
    for _, _, key, value, *_ in records:
        app.cluster.append(SNAPSHOTS.topic, value, key, 0)
    assert [impressions(app, name) for name in NAMES] == [100, 200, 300]


def test_a_reader_that_wants_many_histories_fetches_the_rest_at_once(app, monkeypatch):
    monkeypatch.setattr(signposts, "MOST_SINGLE_FETCHES", 0)
    expected, shard, readers, close = tables(live(app)), stored(app, Depth.WHOLE), [], MemoryReader.close
    monkeypatch.setattr(MemoryReader, "close", lambda reader: readers.append(close(reader)))
    assert tables(shard) == expected
    assert len(readers) == 1


def test_a_history_that_is_gone_when_it_is_wanted_is_an_error(app):
    shard = stored(app, Depth.WHOLE)
    app.feed([impression(n, campaign="first") for n in range(200)])
    tables(live(app))
    snapshots(app, 3)
    compact(app)
    with pytest.raises(AdbanditError, match="replaced while it was being read"):
        tables(shard)


def test_a_table_that_is_not_understood_stops_a_restore(app, monkeypatch):
    app.feed([impression(n, campaign="second") for n in range(200)])
    tables(live(app))
    with monkeypatch.context() as later_release:
        usual = SiftedHistory.tables
        later_release.setattr(SiftedHistory, "tables", lambda history: usual(history) | {"spend": history.delays})
        app.workers.pop().stop()
    with pytest.raises(AdbanditError, match=r"the table spend.*Upgrade it"):
        app.step()


def test_a_snapshot_follows_a_large_command_at_once(app, monkeypatch):
    monkeypatch.setattr(record, "MAX_RECORD_BYTES", 500)
    monkeypatch.setattr(record, "PIECE_BYTES", 400)
    app.import_(app.export(), overwrite=True)
    imported = app.cluster.logs[Partition("adbandit.journal", 0)].end - 1  # The last record gives up the lock.
    app.cluster.poll_limit = lambda partition: 8
    app.step(8)
    assert app.workers[0].shards.owned[0].keeper.newest.offset >= imported


def test_importing_the_same_counts_again_sets_no_log_aside(app):
    app.import_(app.export(), overwrite=True)
    app.step()
    histories = live(app).counts.histories
    aside = [histories.of(-changes[-1].number) for changes in live(app).changes.undoable.values()]
    assert histories.of(0).recent_log
    assert not any(history.recent_log for history in aside)
    before = tables(live(app))
    app.command("undo", "first")
    app.step()
    assert tables(live(app)) == before


@pytest.mark.parametrize("depth", list(Depth))
def test_a_body_that_stops_after_a_depth_gives_all_of_that_depth(app, depth):
    app.feed([impression(n, campaign="first") for n in range(50)], [click(n, "first") for n in range(9)])
    app.feed(conversions=[conversion(n, n, 5, "first") for n in range(3)])
    whole = Snapshot.of(live(app), "0" * 32, 0)
    cut = Snapshot(0, whole.offset, whole.body[: whole.ends[depth]], whole.blobs)

    def arrays(snapshot):
        return {
            (part, name): a.tolist() for part, own in snapshot.open(depth).items() for name, a in own.arrays.items()
        }

    assert arrays(cut) == arrays(whole)
    if depth is not Depth.WHOLE:
        with pytest.raises(AdbanditError, match="less than it lists"):
            cut.open()
