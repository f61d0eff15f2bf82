"""Mistakes can be taken back, and two changes at once do not mix."""

from contextlib import suppress
from dataclasses import replace

import pytest

from adbandit._errors import AdbanditError
from consumer.admin.campaigns import commands as campaigns
from consumer.admin.campaigns.sending import author
from consumer.learner.commands.lock import Lock
from consumer.learner.commands.undo import Undo
from consumer.storage.state import append_commands, read_outlines
from consumer.storage.topics import existing_layout
from tests.support.rigs import SUMMER, MemoryApp, click, conversion, impression
from tests.support.state import contents


@pytest.fixture
def counting(memory):
    memory.apply()
    memory.feed([impression(n, "AB"[n % 2], visitor=n, holdout=n < 9) for n in range(40)], [click(0), click(2)])
    return memory


def restart(app):
    app.workers.pop().stop()
    app.step()


def notes(app, name=None):
    return [note.text for _, note in campaigns.changes(app.cluster, app.settings, name)]


@pytest.mark.parametrize("mistake", ["reset", "import", "both"])
def test_undo_gives_the_state_that_there_would_have_been(memory, mistake):
    careless, careful = memory, MemoryApp(memory.cluster, app_id="careful")

    def feed(*events):
        careless.feed(*events)
        careful.step()
        careless.clock.sleep(40)

    for each in (careless, careful):
        each.apply()
    feed([impression(n, "AB"[n % 2], visitor=n, holdout=n < 9) for n in range(40)], [click(0), click(2)])
    backup = careless.export()
    feed([impression("before", "B", probability=0.5)], [])
    if mistake != "reset":
        careless.import_(backup, overwrite=True)
        feed([impression("between")], [click(6)])
    if mistake != "import":
        careless.command("reset", "summer")
    feed([impression("since", "B")], [click("since"), click(4), click(0), click("between")])
    assert careless.counts() != careful.counts()
    restart(careless)
    for _ in range(1 + (mistake == "both")):
        careless.command("undo", "summer")
    feed([impression(0)], [click("before"), click(4)])
    assert careless.counts() == careful.counts()
    ours, theirs = (each.export().campaigns["summer"].history for each in (careless, careful))
    assert contents(replace(ours.of_ads(["A", "B"]), latest=0)) == contents(
        replace(theirs.of_ads(["A", "B"]), latest=0)
    )
    assert (
        careless.recommendation()["clicks"]
        == careful.recommendation()["clicks"]
        == careful.ledger()["counted"] - sum(shown for shown, _ in careful.counts().values())
    )
    assert careless.ledger()["counted"] == careful.ledger()["counted"]


def test_undo_takes_back_definitions_and_prunes_in_turn_and_no_pause(counting):
    counting.apply({"summer": {"ads": ["A", "C"], "policy": "ucb"}})
    counting.apply({"winter": {"ads": ["X"]}}, prune=True)
    counting.command("pause", "summer", "A", True)
    assert counting.command("undo", "summer", dry_run=True).lines == ["Taking back from summer: prune."]
    for weights in ({"C": 1}, {"B": 1}, {}):
        counting.command("undo", "summer")
        counting.step()
        assert counting.recommendation()["weights"] == weights
    with pytest.raises(AdbanditError, match="nothing to undo"):
        counting.command("undo", "summer")


def test_an_undo_that_comes_twice_takes_back_one_change(counting):
    counting.command("reset", "summer")
    layout = existing_layout(counting.cluster, counting.settings)
    [(number, last)] = (
        (s.number, s.changes.last("summer")) for s in read_outlines(counting.cluster, layout) if s.changes.made
    )
    for _ in range(2):
        append_commands(
            counting.cluster, layout, {number: Undo(campaign="summer", number=last.number)}, counting.clock.ms
        )
    assert counting.counts() == {"A": (20, 2), "B": (20, 0)}


def test_changes_are_listed_after_the_journal_is_trimmed(counting):
    counting.apply({"summer": {"ads": ["A"], "window_seconds": 10}}, grace_seconds=5)
    counting.command("pause", "summer", "A", True)
    counting.command("reset", "summer")
    counting.wait(300)
    assert min(counting.cluster.start_offsets(counting.partitions("adbandit.journal")).values()) > 6
    assert notes(counting, "summer") == [
        "2 ads, policy adaptive",
        "removes B; window_seconds 3600 -> 10",
        "pause A",
        "reset",
    ]
    assert notes(counting).count("grace_seconds 900 -> 5") == 1
    assert {note.by for _, note in campaigns.changes(counting.cluster, counting.settings, None)} == {author()}


def test_an_empty_file_prunes_nothing(counting):
    with pytest.raises(AdbanditError, match="would stop them all"):
        counting.apply({}, prune=True)
    assert list(counting.status()["campaigns"]) == ["summer"]


def test_a_pruned_campaign_is_published_once_and_can_be_deleted(counting):
    with pytest.raises(AdbanditError, match="is being served"):
        counting.command("delete", ["summer"])
    counting.apply({"winter": {"ads": ["X"]}}, prune=True)
    counting.wait(200)
    assert [r["campaign"] for r in counting.records("recommendations") if not r["weights"]] == ["summer"]
    counting.command("delete", ["summer"])
    restart(counting)
    assert (list(counting.export().campaigns), notes(counting, "summer")) == (["winter"], ["delete"])
    with pytest.raises(AdbanditError, match="no campaign 'summer'"):
        counting.command("undo", "summer")
    counting.apply()
    counting.feed([impression("new")], [click(4)])
    assert counting.counts() == {"A": (1, 0), "B": (0, 0)}


@pytest.mark.parametrize("calls_before", range(8))
def test_an_apply_that_comes_in_the_middle_of_another_does_not_mix_with_it(counting, monkeypatch, calls_before):
    """The second cannot wait here, since both run in one thread. So it may be turned away."""
    files = [{f"{side} {n}": {"ads": ["A"]} for n in range(8)} | {"both": {"ads": [side]}} for side in "xy"]
    calls, end_offsets = iter(range(calls_before, -99, -1)), counting.cluster.end_offsets

    def interrupted(partitions):
        if next(calls, 1) == 0:
            with monkeypatch.context() as patch:
                patch.setattr(counting.clock, "sleep", lambda _: (_ for _ in ()).throw(TimeoutError))
                with suppress(TimeoutError):
                    counting.apply(files[1], prune=True)
        return end_offsets(partitions)

    monkeypatch.setattr(counting.cluster, "end_offsets", interrupted)
    counting.apply(files[0], prune=True)
    monkeypatch.undo()
    assert {name: {"ads": list(each["ads"])} for name, each in counting.status()["campaigns"].items()} in files


def test_the_lock_of_a_killed_apply_is_broken_and_declares_nothing(memory):
    app = MemoryApp(memory.cluster, shards=1)
    app.step()
    append_commands(app.cluster, existing_layout(app.cluster, app.settings), {0: Lock(token="killed")}, app.clock.ms)
    app.feed([impression(1)])
    start = app.clock.monotonic()
    app.apply(SUMMER)
    assert 30 < app.clock.monotonic() - start < 35
    app.step()
    assert app.ledger() == {"counted": 1}


def test_undo_takes_back_the_counts_of_an_import_that_brought_the_campaign(counting):
    new = MemoryApp(counting.cluster, app_id="new")
    new.import_(counting.export(with_ids=False))
    new.command("undo", "summer")
    new.apply()
    assert new.counts() == {"A": (0, 0), "B": (0, 0)}
    new.step()
    assert new.counts() == counting.counts()


def test_an_import_that_brought_the_campaign_sets_nothing_aside_and_its_undo_keeps_later_counts(counting):
    new = MemoryApp(counting.cluster, app_id="new", shards=1, conversions_topic="orders")
    new.import_(counting.export(with_ids=False))
    new.clock.sleep(1)
    new.feed(
        [impression("x"), impression("y", "B")], [click("x")], conversions=[conversion("x", "o", 5, currency="EUR")]
    )
    [shard] = new.workers[0].shards.live
    assert shard.counts.histories.save().arrays["numbers"].tolist() == [0]
    assert "without dates or segments" in " ".join(new.command("undo", "summer").lines)
    new.apply()
    new.feed([], [click("y")])
    assert new.counts() == {"A": (1, 1), "B": (1, 0)}
    assert new.sales() == {"A": (1, 5), "B": (0, 0)}
    assert new.status()["campaigns"]["summer"]["currency"] == "EUR"
    assert new.export().campaigns["summer"].ads["A"].clicks == 1


def test_an_import_that_brought_ids_cannot_be_undone(counting):
    """Its ids would stay, and their clicks would count without the impressions."""
    new = MemoryApp(counting.cluster, app_id="new")
    new.apply()
    new.import_(counting.export(), overwrite=True)
    with pytest.raises(AdbanditError, match="nothing to undo"):
        new.command("undo", "summer")
