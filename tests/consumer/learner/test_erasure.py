"""A deleted campaign leaves nothing in its shard, and takes nothing from the others."""

import re

import pytest

from consumer.admin.campaigns.commands import changes
from consumer.admin.reshard import reshard
from consumer.learner import erasure
from consumer.learner.campaigns.changes import MOST_DELETES
from consumer.learner.join.sales.keepsakes import EVERY_CAMPAIGN
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard
from consumer.learner.tables.state_part import StatePart
from tests.consumer.learner import test_state
from tests.consumer.learner.test_state import SHOP, differences, shard_of, state, unexcused
from tests.support.rigs import MemoryApp, click, conversion, impression, order, refund

# As in test_state.py.
MAY_DIFFER = {
    r"\.outline\.(address|born_ms|offset|revision|sequence|watermarks|changes\.made)": "They describe the journal.",
    r"\.outline\.changes\.undoable\[\w+\]\[\d\]\.(number|from_id)": "Changes and ids keep their numbers.",
    r"\.join\.conversions\.[\w.]+\._rows\.(era|number)|\.counts\.by_campaign\.from_id": "So do the ids here,",
    r"\.counts\.(restricted\.bits|vocabulary\.features)\[0\]\[\d\]\.since": "and here.",
    r"\.join\.(impressions|clicks)": "Erased ids hold their places. The tests of a restore try these.",
    r"\.join\.(accounts\.ledger|delays|conversions\.ledger)": "The app's totals keep what was read.",
    r"\.outline\.changes\.last_deletes": "`changes` lists it.",
}
FOR_THE_APP = (
    r"\.outline\.(catalog\.counting|features|prepared)|\.join\.(evicted|offers|conversions\.(offers|\w+\.held))"
)


def delete(app, *names):
    others = {name: each.definition for name, each in app.export().campaigns.items() if name not in names}
    app.apply(others or {"empty": {"ads": []}}, prune=True)
    for name in names:
        app.command("delete", [name])


def traffic(name, round_):
    """Of every kind that leaves a trace, also events that wait."""
    ids = [f"{round_}-{number}" for number in range(30)]
    shown = [
        impression(id, "AB"[n % 2], name, context={"device": f"{name}{n % 2}"}, eligible=["AB"[n % 2]], customer=id)
        for n, id in enumerate(ids)
    ]
    shown += [impression(f"{round_} bot {n}", "A", name, visitor=f"{name} bot") for n in range(200)]
    sales = [conversion(id, f"order {id}", 5, name, currency="EUR") for id in (*ids[:5], "unclicked")]
    sales += [order(id, f"by {id}", 7, campaign=name) for id in (ids[20], "stranger")]
    sales += [refund(id, -1, campaign=name) for id in (f"order {ids[0]}", "none")]
    sales.append(conversion(ids[6], "foreign", 1, name, currency="JPY"))
    return {"impressions": shown, "clicks": [click(id, name) for id in (*ids[:10], "early")], "conversions": sales}


def shop(*names):
    app = MemoryApp(shards=1, conversions_topic="orders")
    app.apply(dict.fromkeys(names, SHOP))
    for round_ in range(2):
        for name in names:
            app.feed(**traffic(name, round_), partition=0)
    return app


def live(app):
    [shard] = app.workers[0].shards.live
    return shard


def test_every_part_takes_part():
    parts = Shard(Outline(0, 1)).parts
    assert [name for name, part in parts.items() if type(part).renumber is StatePart.renumber] == []


def test_with_every_campaign_deleted_a_shard_holds_only_what_is_the_apps():
    """That app gives every attribute a value, so this finds one that its part forgets."""
    app = test_state.busy_app()
    shard = live(app)
    erasure.erase(shard.outline, shard, list(shard.catalog.campaigns), 0, "")
    erasure.sweep(shard.outline, shard)
    left = differences(state(Shard(Outline(0, 1))), state(shard))
    left = [place for place in left if not re.match(rf"{FOR_THE_APP}|.*\.(_extras|gone)$|.*notes\[\]", place)]
    assert unexcused(left, MAY_DIFFER) == []
    conversions = shard.join.conversions
    assert {*conversions.customers.held["campaign"], *conversions.refunds.held["campaign"]} == {EVERY_CAMPAIGN}
    assert shard.join.remembered == shard.join.ledger.waiting == 0


def test_the_others_are_as_if_it_had_never_been():
    app, alone = shop("a", "kept", "z"), shop("kept")
    delete(app, "a", "z")
    alone.command("pause", "kept", "B", True)
    app.command("pause", "kept", "B", True)
    for each in (app, alone):
        each.wait(20)
    assert unexcused(differences(state(live(alone)), state(live(app))), MAY_DIFFER) == []
    assert app.ledger()["waiting"] == alone.ledger()["waiting"] > 0


@pytest.mark.parametrize("seconds", [0, 20], ids=["before the sweep", "after it"])
def test_a_restore_gives_the_same_state_and_the_others_events_still_join(seconds):
    app, alone = shop("kept", "gone", "also kept"), shop("kept", "also kept")
    delete(app, "gone")
    app.wait(seconds)
    assert bool(live(app).catalog.erased) == (seconds == 0)
    before = state(live(app))
    app.workers.pop().stop()
    assert unexcused(differences(before, state(shard_of(app))), test_state.NOT_SAVED) == []
    alone.wait(seconds)
    for each in (app, alone):
        late = [conversion("0-15", "late order", 9, "also kept"), refund("order 1-1", -2, campaign="also kept")]
        each.feed(clicks=[click("0-15", "also kept")], conversions=late)
    assert app.counts("also kept") == alone.counts("also kept")
    assert app.sales("also kept") == alone.sales("also kept")


def test_the_ids_of_deleted_campaigns_leave_before_their_window_ends():
    app = shop("kept", *"abc")
    delete(app, *"abc")
    for _ in range(5):
        app.wait(6)
    assert len(live(app).join.impressions) == 460
    app.feed(clicks=[click("0-15", "kept")])
    assert sum(clicks for _, clicks in app.counts("kept").values()) == 21


@pytest.mark.parametrize("then", ["at once", "after the sweep", "after a restore", "after a reshard"])
def test_a_name_that_is_used_again_starts_from_nothing(then):
    app = shop("kept", "summer")
    app.command("pause", "summer", "A", True)
    app.exclude("summer", "2026-05-28", "2026-05-29")
    app.workers.pop().stop()
    app.send([impression("unread", "A")], [click("unread")])
    delete(app, "summer")
    if then in ("after the sweep", "after a restore"):
        app.wait(20)
    if then == "after a reshard":
        reshard(app.cluster, app.settings, 2, app.clock)
        app.settings = app.settings.model_copy(update={"shards": 2})
    app.apply({"summer": {"ads": ["A", "C"], "currency": "USD"}})
    if then == "after a restore":
        app.step()
        app.workers.pop().stop()
    old = [conversion("0-7", "new order", 5), order("0-21", "by customer", 5, campaign="summer")]
    app.feed([impression("0-1", "C")], [click("0-15")], conversions=old)
    assert (app.counts(), app.sales()) == ({"A": (0, 0), "C": (1, 0)}, {"A": (0, 0), "C": (0, 0)})
    campaign = app.status()["campaigns"]["summer"]
    assert (campaign["currency"], campaign["excluded_hours"]) == ("USD", [])
    assert list(app.export().campaigns["summer"].ads) == list(app.recommendation()["weights"]) == ["A", "C"]
    assert app.ledger()["undeclared"] == 2


def test_deletes_among_events_share_one_sweep_and_rebuild_no_index(memory, monkeypatch):
    memory.settings = memory.settings.model_copy(update={"shards": 1})
    names = [f"c{number:02}" for number in range(30)]
    memory.apply({name: {"ads": ["A"]} for name in ("summer", *names)})
    memory.apply({"summer": {"ads": ["A"]}}, prune=True)
    memory.wait(6)
    memory.feed([impression("first")])
    shard, passes = live(memory), []
    index = shard.catalog.index
    monkeypatch.setattr(shard.join, "give_up_on", passes.append)
    for name in names:
        memory.command("delete", [name])
        memory.send([impression(name)])
        memory.step(2)
    assert shard.catalog.index is index
    memory.wait(20)
    assert (len(passes), len(shard.catalog.by_number), len(shard.catalog.slots)) == (1, 1, 1)
    listed = [name for name, note in changes(memory.cluster, memory.settings, None) if note.text == "delete"]
    assert listed == names[-MOST_DELETES:]
