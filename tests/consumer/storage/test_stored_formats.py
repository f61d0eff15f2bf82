"""What a released version stored opens in every later one, and what a later one stored stops this one.

Commit 52362eb wrote the fixtures: a journal with its snapshots, the export that it makes of them, and another
export. Add fixtures for each released format, and never edit one.
"""

import base64
import json
from dataclasses import replace

import numpy as np
import pytest
import zstandard

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Batch, Partition
from consumer.admin.backup.export import Export
from consumer.journal import format1, format2, header, record
from consumer.journal.entry import Entry, Events, Section
from consumer.journal.rows import ROW
from consumer.journal.stored import VERSION
from consumer.learner.reader import feed
from consumer.storage import snapshot
from consumer.storage.snapshot import Snapshot
from consumer.storage.snapshot_store import parts_of
from consumer.storage.topics import prepare_topics
from producer_sim.brokers.memory import Log
from tests.support.data import fixture
from tests.support.days import daily
from tests.support.rigs import T0, MemoryApp, click, impression
from tests.support.state import contents

JOURNAL, SNAPSHOTS = Partition("adbandit.journal", 0), Partition("adbandit.snapshots", 0)


def exported(app):
    return json.loads(app.export(with_ids=False).model_dump_json())


def holds(new, old):
    """Whether all that was in the old JSON is in the new, which may have further keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items() if key != "format")
    return new == old


def versions(app, partition):
    return {value[4] for *_, value in app.cluster.logs[partition].records if value}


@pytest.fixture
def old():
    app = MemoryApp(shards=1)
    prepare_topics(app.cluster, app.settings)
    for name, topic in fixture("format-1.json").items():
        records = [(at, 0, key and key.encode(), base64.b64decode(value)) for at, key, value in topic["records"]]
        app.cluster.topics[name] = replace(app.cluster.topics[name], id=topic["id"])
        app.cluster.logs[Partition(name, 0)] = Log(records, records[0][0], records[-1][0] + 1)
    app.clock.ms = T0 + 4_650_000
    return app


def test_format_1_opens_with_every_count_pause_and_history(old):
    assert old.counts() == {"A": (7, 2), "B": (7, 1), "C": (0, 0)}
    assert old.counts("winter") == {"é": (9, 2), "F": (0, 0)}
    assert old.ledger() == {"counted": 17, "duplicate": 2, "orphan": 1, "waiting": 1, "undeclared": 1, "invalid": 1}
    assert holds(exported(old), fixture("format-1-exported.json"))


@pytest.mark.parametrize("restore_from", [None, format1.VERSION, VERSION])
def test_remembered_ids_and_waiting_clicks_come_through_a_journal_of_both_formats(old, restore_from):
    old.feed([impression("new", "C")])
    if restore_from == VERSION:
        old.workers[0].stop()
    if restore_from:
        old.kill()
    assert versions(old, JOURNAL) == {format1.VERSION, VERSION}
    assert max(versions(old, SNAPSHOTS)) == (restore_from or format1.VERSION)

    old.feed([impression(5), impression("early", "C")], [click(3), click(5), click("new")])
    assert old.counts() == {"A": (7, 2), "B": (7, 2), "C": (2, 2)}
    assert old.recommendation("winter")["weights"] == {"F": 1}
    assert old.recommendation("spring")["ad"] is None


def test_a_format_1_snapshot_without_waiting_clicks_opens(old, monkeypatch):
    convert = format1.snapshot

    def without_clicks(facts, arrays):
        arrays["clicks"] |= {name: array[:0] for name, array in arrays["clicks"].items() if name != "firsts"}
        return convert(facts, arrays)

    monkeypatch.setattr(format1, "snapshot", without_clicks)
    assert old.counts("winter") == {"é": (9, 2), "F": (0, 0)}


def test_an_export_of_format_1_imports_whole(memory):
    file = fixture("export-1.json")
    memory.import_(Export.model_validate(file))
    again = exported(memory)
    for name, campaign in file["campaigns"].items():
        assert again["cuts"][again["campaigns"][name]["cut"]] == file["cuts"][campaign.pop("cut")]
    assert holds(again, {"campaigns": file["campaigns"], "counting": file["counting"]})
    assert (again["format"], memory.counts()) == (VERSION, {"A": (120, 24), "B": (60, 12)})


def test_an_export_of_a_later_format_is_refused():
    with pytest.raises(ValueError, match="format version 9, which this adbandit does not know"):
        Export.model_validate(fixture("export-1.json") | {"format": 9})


def events(kind=0):
    rows = np.zeros(2, ROW)
    rows["offset"], rows["kind"] = [0, 1], [2, kind]
    return record.encode(Entry(1, T0, Events(rows, [Section(f"{0:032}:0", 2, 2)])))


def command(version=VERSION, **fields):
    head = header.Header(1, T0, 1).pack() if version == VERSION else format1.HEADER.pack(header.MAGIC, 1, 1, T0, 1)
    return head + zstandard.compress(json.dumps(fields).encode())


def with_bytes(value, at, new):
    return value[:at] + new + value[at + len(new) :]


FROM_THE_FUTURE = {
    "format version 9": with_bytes(events(), 4, b"\x09"),
    "type 9": with_bytes(events(), format2.HEADER.size - 1, b"\x09"),
    "a row of kind 77": events(77),
    "optional field 31": with_bytes(events(), header.SIZE + 7, b"\x80"),
    "a further part": events() + b"more",
    "'merge'": command(kind="merge"),
    "reset.keep": command(kind="reset", campaign="summer", keep=["A"]),
    "pause.until": command(format1.VERSION, kind="pause", campaign="summer", ad=None, paused=True, until=5),
    "'budget'": command(kind="declare", prune=["summer"], campaigns={"new": {"ads": ["A"], "budget": 5}}),
    "'oracle'": command(kind="declare", campaigns={"summer": {"ads": ["A"], "policy": "oracle"}}),
}


@pytest.fixture
def running():
    app = MemoryApp(shards=1)
    app.apply()
    app.feed([impression(1)], [click(1)])
    return app


@pytest.mark.parametrize("unknown", FROM_THE_FUTURE)
def test_a_record_that_is_not_understood_stops_the_reader_and_changes_nothing(running, unknown):
    [shard] = running.workers[0].shards.live
    before = contents(shard)
    running.cluster.append(JOURNAL.topic, FROM_THE_FUTURE[unknown], None, 0)
    for reader in (running.step, running.status, running.apply):
        with pytest.raises(AdbanditError, match=f"{unknown}.*Upgrade it"):
            reader()
    assert contents(shard) == before


def test_a_damaged_record_is_told_from_a_newer_one(running):
    [shard] = running.workers[0].shards.live
    for value in (events()[:-3], command(kind="reset")[:-3], with_bytes(events(), 4, b"\1"), b"junk"):
        with pytest.raises(AdbanditError, match=r"(damaged|not written by adbandit). To recover"):
            feed(shard, Batch(JOURNAL, [shard.outline.offset], [0], [None], [value]))


@pytest.mark.parametrize(
    ("unknown", "change"),
    [
        ("format version 9", None),
        ("a value at budget", lambda table: table["facts"].update(budget=1)),
        ("outcomes.refunded", lambda table: table["facts"]["outcomes"].update(refunded=1)),
        ("campaigns.0.owner", lambda table: table["facts"]["catalog"]["campaigns"][0].update(owner="ann")),
        ("the part counts.spend", lambda table: table["arrays"].append(["counts", "spend", "<i8", 0])),
        ("the part more", lambda table: table.update(more=1)),
    ],
)
def test_a_snapshot_that_is_not_understood_stops_the_reader(running, unknown, change):
    [shard] = running.workers[0].shards.live
    known = Snapshot.of(shard, running.cluster.topics[JOURNAL.topic].id, T0)
    content, size = zstandard.decompress(known.body[snapshot.HEADER.size :]), known.header.json_bytes
    table = json.loads(content[:size])
    if change:
        change(table)
    text = json.dumps(table).encode()
    header = known.header._replace(json_bytes=len(text), version=VERSION if change else 9)
    object.__setattr__(known, "body", snapshot.HEADER.pack(*header) + zstandard.compress(text + content[size:]))
    running.cluster.logs[SNAPSHOTS] = Log()
    for key, part in parts_of(known).items():
        running.cluster.append(SNAPSHOTS.topic, part, key, 0)
    running.kill()
    for reader in (running.step, running.status, running.apply):
        with pytest.raises(AdbanditError, match=f"{unknown}.*Upgrade it"):
            reader()


def test_format_1_gets_the_days_that_its_history_knows(old):
    assert [(ad, *counts[:2]) for _, ad, counts in daily(old.case())] == [("A", 7, 2), ("B", 7, 1)]
    assert not old.case().undated()
