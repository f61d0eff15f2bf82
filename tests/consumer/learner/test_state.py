"""State that a part forgets to save, to export or to hand to a reshard fails here.

The tests look at every attribute that can be reached from a shard. A new one must first be given a value by
`busy_app`. It must then come through a snapshot, a reshard and an import, unless a table below says why not.
"""

import re

import pytest

from consumer.admin.reshard import reshard
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard
from consumer.storage.restore import StartingPoint
from consumer.storage.state import read_shards
from consumer.storage.topics import existing_layout
from tests.support.rigs import MemoryApp, click, conversion, impression, order, refund
from tests.support.state import contents, values_in

SETTINGS = {"conversions_topic": "orders", "clicks": {"campaign": []}}
SHOP = {"ads": ["A", "B"], "context": ["device"], "reward": "revenue", "timezone": "Asia/Kolkata"}
SHOP |= {"view_window_seconds": 3600}

# Each table has the start of a place, as a pattern, with the reason.
NOT_SAVED = {
    r"\.outline\.catalog\.(edited|gone)|\.counts\.changed": "The publisher starts with every campaign.",
    r"\.join\._waiting_clicks": "It follows from the clicks, and stands in for them while they are not held.",
}
NOT_HANDED_OVER = NOT_SAVED | {
    r"\.counts\.visitors\._by_campaign": "It is `counts.by_campaign`, which is compared under that name.",
    r"\.outline\.(address|born_ms|offset|revision|sequence|steps)": "They describe the old journal.",
    r"\.join\.impressions\.(_carried|bits|records)": "They say where in the old journal an id is.",
    r"\.outline\.watermarks\.(clock|listing|marks|read_before|steady_)": "The next worker sends them anew.",
    r"\.outline\.changes\.(made|undoable)|\.counts\.histories\._histories\[-": "Earlier changes cannot be undone.",
    r"\.join\.conversions\.[\w.]+\._rows\.(era|number|steady)|\.counts\.by_campaign\.from_id": "Ids are numbered anew.",
    r"\.join\.conversions\.waiting": "Those that have met their impression are dropped. The simulation tries the rest.",
    r"\.join\.offers": "Every shard has its own copy of an event without a campaign, and these are merged.",
    r"\.counts\.by_campaign\.heard_ms": "The new journal's birth stands for it.",
    r"\.counts\.by_campaign\.(impressions_since_click|recent)|\.strays|\.join\.signs": "Signs soon come back.",
}
NOT_EXPORTED = NOT_HANDED_OVER | {
    r"\.join\.(accounts|delays|evicted|conversions\.ledger\.facts\.(evicted|late))": "Each app has its own ledger.",
    r"\.outline\.changes\.notes": "Each app has its own log of changes.",
    r"\.outline\.(imports\.(cuts|taken_ms)|watermarks\.(positions|started))": "The positions become the import's cut.",
}
NOT_TRIED = {
    r"\.counts\.visitors\._by_campaign": "It is `counts.by_campaign`, which is tried under that name.",
    r".*\.(names\[|_fields|_most_per_key|kind|_extras|_in_vain)": "They never change.",
    r"\.outline\.(number|shards)|\.skims": "Neither do these.",
    r"\._refills|\.counts\.(changed|histories\._queued)|\.outline\.catalog\.(by_number|edited)": "They hold no facts.",
    r"\.outline\.(catalog\.(deleted|erased|gone)|changes\.last_deletes)": "test_erasure.py tries them.",
    r"\.join\._waiting_clicks": "tests/consumer/web/test_large_shards.py tries it.",
    r".*\.(_indexes|_sorted)$": "An index follows from its table.",
    r"\.outline\.(imports|lock|pieces|steps)": "They are set in the middle of a command, or by an import.",
    r"\.join\.(clicks|conversions\.offers|impressions\._carried)": "Of the same class as a store that is tried.",
    r"\.join\.(accounts|delays|signs)|.*\.(code\d|steady|millionths|clicks_since_conversion|inherited)$": (
        "Further columns of a table that is tried."
    ),
    r"\.outline\.(catalog\.(counting|retired)|watermarks\.(clock\.behind|postponed|read_before))": (
        "Further fields of a model that is saved whole."
    ),
}


def busy_app():
    app = MemoryApp(shards=1, **SETTINGS)
    app.apply({"other": {"ads": ["X", "Y"]}, "summer": SHOP}, max_clicked_ids=25, max_remembered_ids=35)
    drawn = {"visitor": "ann", "probability": 0.5, "holdout": True, "page_slot": 1}
    app.feed([impression(f"only {ad}", ad, eligible=[ad]) for ad in "AB"])
    app.command("pause", "summer", "B", True)
    app.feed([impression("old", "X", "other"), impression("stray", "Z"), b"{"])
    app.command("reset", "other")
    app.feed([impression(n, "Y", "other", visitor="bot") for n in range(900)])
    app.feed([impression("earlier", "X", "other", timestamp=app.clock.ms - 86_400_000)])
    app.exclude("other", "2026-05-28", "now")
    for number in range(40):
        ad = "AB"[number % 2]
        shown = impression(
            number, ad, context={"device": "tv"}, eligible=[ad], **drawn | {"visitor": number + 1, "customer": number}
        )
        app.send([shown], [click(number, timestamp=app.clock.ms + 2000)], 0)
        app.send(conversions=[conversion(number, f"order {number}", 5, currency="EUR")])
        app.step(3)
    app.send(
        conversions=[
            order(39, "by customer", 5, timestamp=app.clock.ms + 3000),
            order("stranger", "waits", 5, campaign="summer", currency="EUR"),
        ]
    )
    app.send(conversions=[refund("by customer", -1, "r", currency="EUR"), conversion(39, "its own id", -2)])
    app.clock.sleep(6)
    late = conversion(39, "late", 1, timestamp=app.clock.ms + 30 * 86_400_000)
    app.feed(
        [impression("unclicked", context={"device": "rare"})], [click("early")], 0, [late, conversion("unclicked")]
    )
    return app


def shard_of(app):
    [shard] = read_shards(app.cluster, existing_layout(app.cluster, app.settings), StartingPoint.shard)
    return shard


def state(shard):
    """Events that are queued for a history are first added to it, and caches are dropped."""
    for campaign in shard.catalog.by_number:
        history = shard.counts.history(campaign)
        for each in (history, *history.apart.values()):
            vars(each).pop("lengths", None)
    vars(shard.catalog).pop("index", None)
    for memo in shard.join.conversions.memos.values():
        memo._sorted.clear()
    vars(shard.counts.vocabulary).pop("_index", None)
    return contents(shard)


def unexcused(places, excuses):
    return sorted(place for place in places if not any(re.match(pattern, place) for pattern in excuses))


def differences(before, after):
    return [place for place in before.keys() | after.keys() if before.get(place) != after.get(place)]


@pytest.fixture
def busy():
    """Its worker's shard has never been saved and loaded."""
    app = busy_app()
    [shard] = app.workers[0].shards.live
    return app, state(shard)


def test_the_app_gives_every_attribute_a_value(busy):
    _, before = busy
    fresh = state(Shard(Outline(0, 1)))
    changed = differences(fresh, before)
    attributes = [place for place, _ in values_in(Shard(Outline(0, 1)))]
    untried = [attribute for attribute in attributes if not any(place.startswith(attribute) for place in changed)]
    assert unexcused(untried, NOT_TRIED) == []


def test_a_snapshot_holds_it_all(busy):
    app, before = busy
    app.workers.pop().stop()
    assert unexcused(differences(before, state(shard_of(app))), NOT_SAVED) == []


def test_a_reshard_hands_it_all_over(busy):
    app, before = busy
    app.kill()
    for count in (2, 1):
        reshard(app.cluster, app.settings, count, app.clock)
    assert unexcused(differences(before, state(shard_of(app))), NOT_HANDED_OVER) == []


def test_an_export_holds_it_all(busy):
    app, before = busy
    new = MemoryApp(app.cluster, app_id="new", shards=1, **SETTINGS)
    new.import_(app.export())
    assert unexcused(differences(before, state(shard_of(new))), NOT_EXPORTED) == []
