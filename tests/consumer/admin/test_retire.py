"""`retire` and `delete` by names, and what becomes of a discarded campaign."""

import json

import pytest
import zstandard

from adbandit import AdbanditError
from consumer.admin.campaigns import commands as campaigns
from consumer.admin.campaigns.editor import Editor
from consumer.admin.campaigns.retire import retire_with
from consumer.admin.reshard import reshard
from consumer.journal import format2
from consumer.journal.hashing import shard_of
from tests.support.rigs import MemoryApp, click, impression

NAMES = ["summer", "winter", "spring"]


@pytest.fixture
def three(memory):
    memory.apply({name: {"ads": ["A", "B"], "policy": "uniform"} for name in NAMES})
    memory.feed([impression(1, campaign=name) for name in NAMES], [click(1, name) for name in NAMES])
    return memory


def editor_of(app):
    return Editor.open(app.cluster, app.settings, app.clock)


def journal_size(app):
    return sum(app.cluster.end_offsets(app.partitions(app.settings.topic("journal"))).values())


def test_retire_stops_only_those_named_and_undo_brings_one_back(three):
    three.command("retire", ["summer", "winter", "summer"])
    three.step()
    assert list(three.status()["campaigns"]) == ["spring"]
    assert [bool(three.recommendation(name)["weights"]) for name in NAMES] == [False, False, True]
    assert three.command("retire", ["summer"]).lines == ["Retired already: summer."]
    three.command("undo", "summer")
    assert three.counts() == {"A": (1, 1), "B": (0, 0)}


def test_events_that_were_in_kafka_before_a_retirement_count(three):
    three.send([impression(2)])
    three.command("retire", ["summer"])
    three.feed([impression(3)])
    three.command("undo", "summer")
    assert three.counts()["A"] == (2, 1)


@pytest.mark.parametrize(
    ("command", "names", "error"),
    [
        ("retire", ["winter", "sumer"], "no campaign 'sumer'. Did you mean 'summer'"),
        ("delete", ["spring", "x", "y"], "no campaign 'x', 'y'"),
        ("delete", ["spring", "winter"], "winter is being served. Stop it with `adbandit retire`"),
    ],
)
def test_one_wrong_name_changes_nothing(three, command, names, error):
    three.command("retire", ["spring"])
    before = journal_size(three)
    with pytest.raises(AdbanditError, match=error):
        three.command(command, names)
    assert journal_size(three) == before


def test_many_names_take_one_record_for_each_shard(three):
    names = [f"test {number}" for number in range(300)]
    three.apply({name: {"ads": ["A"]} for name in names})
    for command in ("retire", "delete"):
        before = journal_size(three)
        three.command(command, names)
        assert journal_size(three) - before == 4 + 2  # The lock is taken and given back.
    assert sorted(three.export().campaigns) == sorted(NAMES)
    assert three.counts() == {"A": (1, 1), "B": (0, 0)}


def test_a_campaign_that_comes_back_during_a_delete_is_spared(three, monkeypatch):
    three.command("retire", NAMES)
    send = Editor.send

    def after_an_undo(editor, commands):
        three.command("undo", "summer")
        return send(editor, commands)

    monkeypatch.setattr(Editor, "send", after_an_undo)
    with pytest.raises(AdbanditError, match="not deleted: summer"):
        three.command("delete", NAMES)
    assert list(three.export().campaigns) == ["summer"]
    assert three.counts()["A"] == (1, 1)


def test_the_delete_of_format_2_is_read(three):
    three.command("retire", ["summer"])
    stored = zstandard.compress(json.dumps({"kind": "delete", "by": "me", "ends": {}, "campaign": "summer"}).encode())
    header = format2.HEADER.pack(b"ADBJ", 2, 4, three.clock.ms, format2.A_COMMAND)
    three.cluster.append(three.settings.topic("journal"), header + stored, None, shard_of("summer", 4))
    assert sorted(three.export().campaigns) == ["spring", "winter"]


def test_undo_takes_back_a_discard(three):
    retire_with(editor_of(three), ["summer"], discard=True)
    assert editor_of(three).campaign("summer").discarded_ms == three.clock.ms
    three.command("undo", "summer")
    assert editor_of(three).campaign("summer").discarded_ms is None
    assert three.counts()["A"] == (1, 1)


def test_a_discarded_name_starts_from_nothing_and_a_retired_one_goes_on(three):
    three.command("pause", "summer", "A", True)
    retire_with(editor_of(three), ["summer"], discard=True)
    three.command("retire", ["summer", "winter"])
    three.apply({name: {"ads": ["A"]} for name in NAMES})
    three.step()
    assert (three.counts("summer"), three.counts("winter")) == ({"A": (0, 0)}, {"A": (1, 1)})
    assert three.recommendation("summer")["weights"] == {"A": 1}
    assert editor_of(three).campaign("summer").discarded_ms is None
    notes = [note.text for _, note in campaigns.changes(three.cluster, three.settings, "summer")]
    assert "pause A" not in notes


def test_a_discard_goes_through_a_reshard_and_an_export(three):
    retire_with(editor_of(three), ["summer"], discard=True)
    stamp = three.clock.ms
    three.kill()
    three.clock.sleep(60)
    reshard(three.cluster, three.settings, 3, three.clock)
    copy = MemoryApp(three.cluster, app_id="copy")
    copy.import_(three.export())
    for app in (three, copy):
        assert [editor_of(app).campaign(name).discarded_ms for name in NAMES] == [stamp, None, None]
