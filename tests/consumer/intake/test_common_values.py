"""The text of a value is stored only once many visitors share it, and a feature's values can be erased."""

import random

import pytest
import zstandard

from adbandit._errors import AdbanditError
from consumer.admin.reshard import reshard
from consumer.admin.status.read import read_status
from consumer.cli.status_text import print_status
from consumer.journal import header, record
from consumer.storage import snapshot
from policies.answers.wording import context_in_words
from tests.consumer.learner.test_context import finding, restart, segments, summer
from tests.consumer.storage.test_format_2 import from_the_journal
from tests.support.rigs import MemoryApp, click, impression
from tests.support.seeds import seed


def everything_stored(app):
    """Once compaction has run."""
    parts = [app.export().model_dump_json().encode()]
    for partition, log in app.cluster.logs.items():
        if partition.topic.startswith("adbandit."):
            latest = {key or offset: value for offset, _, key, value in log.records}
            parts += filter(None, latest.values())
    for number, part in enumerate(parts):
        if part.startswith(snapshot.MAGIC):
            parts[number] = zstandard.decompress(part[snapshot.HEADER.size :])
        elif part.startswith(header.MAGIC):
            parts[number] = repr(record.decode(part)).encode()
    return b"".join(parts)


def visit(id, person, known=False, device="tv"):
    visitor = {"visitor": f"v{person}"} if known else {}
    return impression(id, context={"email": f"p{person}@example.org", "device": device}, **visitor)


def people_who_return(luck):
    return [visit(id, luck.randrange(3000)) for id in range(60_000)]


def sessions_among_others(luck):
    starts = [(person + 200 * luck.random(), person) for person in range(1000) for _ in range(40)]
    return [visit(id, person) for id, (_, person) in enumerate(sorted(starts))]


CROWDS = {
    "once each": lambda luck: [visit(id, id) for id in range(3000)],
    "people who return": people_who_return,
    "sessions among others": sessions_among_others,
    "a few known people, very often": lambda luck: [visit(id, id % 25, known=True) for id in range(5000)],
}


@pytest.mark.statistical
@pytest.mark.parametrize("crowd", CROWDS)
def test_an_address_that_is_sent_by_mistake_is_stored_nowhere(memory, crowd):
    memory.apply(summer("email", "device"))
    impressions = CROWDS[crowd](random.Random(seed()))
    memory.feed(impressions, partition=0)
    restart(memory)
    assert b"@example.org" not in everything_stored(memory)
    assert b"tv" in everything_stored(memory)
    surplus = sum(ad["surplus"]["impressions"] for ad in memory.status()["campaigns"]["summer"]["ads"].values())
    assert segments(memory, "device") == {"tv": (len(impressions) - surplus, 0)}


def test_a_value_is_counted_from_its_first_impression_and_named_later(memory, capsys):
    memory.apply(summer("device"))
    memory.feed([visit(id, id) for id in range(19)], [click(0)])
    assert (segments(memory, "device"), finding(memory, "device")["unnamed_values"]) == ({}, 1)
    print_status(read_status(memory.cluster, memory.settings, memory.clock, only="summer"), one_campaign=True)
    assert "No value of device is shared by enough visitors" in capsys.readouterr().out
    restart(memory)
    reshard(memory.cluster, memory.settings, 2, memory.clock)
    moved = MemoryApp(memory.cluster, app_id="new")
    moved.import_(memory.export())
    moved.feed([visit(id, id) for id in range(20, 40)], [click(1)])
    assert segments(moved, "device") == {"tv": (39, 2)}


def test_a_small_campaign_gets_its_names_beside_one_that_sends_ids(memory):
    memory.apply(summer("device") | {"large": {"ads": ["A"], "context": ["device"]}})
    for batch in range(20):
        ids = [impression(f"{batch}-{n}", campaign="large", context={"device": f"{batch}-{n}"}) for n in range(600)]
        memory.feed([*ids, visit(batch, batch)], partition=0)
    assert segments(memory, "device") == {"tv": (20, 0)}


@pytest.mark.parametrize("erase", [("erase_feature", "mail", "email"), ("reset", "mail")], ids=lambda each: each[0])
def test_addresses_that_the_last_release_stored_can_be_erased(erase):
    app = from_the_journal()
    before = app.counts("mail"), app.status()["campaigns"]["mail"]["context"]["plan"]
    assert b"@example.com" in everything_stored(app)
    app.command(*erase)
    assert "@example.com" not in app.export().model_dump_json()
    if erase[0] == "reset":
        app.command("undo", "mail")
    assert (app.counts("mail"), app.status()["campaigns"]["mail"]["context"]["plan"]) == before
    app.wait(4000)
    assert b"@example.com" not in everything_stored(app)


def test_an_erased_feature_leaves_the_others_and_their_clicks_in_flight_alone(memory):
    def crowd(name, **context):
        return [impression(f"{name}{n}", context=context) for n in range(20)]

    memory.apply(summer("plan", "device"))
    memory.feed(crowd("a", plan="paid", device="tv"))
    memory.apply(summer("device"))
    memory.command("erase_feature", "summer", "plan")
    memory.feed(crowd("b", plan="paid", device="tv"))
    memory.apply(summer("device", "country"))
    memory.feed(crowd("c", country="DE", device="tv"))
    restart(memory)
    memory.feed(clicks=map(click, ["a0", "b0", "c0"]))
    assert (segments(memory, "device"), segments(memory, "country")) == ({"tv": (60, 3)}, {"DE": (20, 1)})

    assert "learned again" in memory.command("erase_feature", "summer", "device").lines[1]
    memory.feed(crowd("d", device="tv"), map(click, ["c1", "d1"]))
    assert (segments(memory, "device"), memory.counts()["A"]) == ({"tv": (20, 1)}, (80, 5))
    with pytest.raises(AdbanditError, match="holds nothing of a feature 'plan'"):
        memory.command("erase_feature", "summer", "plan")


def test_an_erased_feature_is_not_said_never_to_have_been_sent(memory, monkeypatch):
    monkeypatch.setattr("consumer.results.attention.lookout.NEVER_CLICKED", 20)
    memory.apply(summer("device"))
    memory.feed([impression(n, context={"device": "tv"}) for n in range(20)], [click(0)])
    memory.wait(1)
    memory.command("erase_feature", "summer", "device")
    assert context_in_words(memory.case().result().answers.context) == "No value of device is on record."
    assert memory.status()["campaigns"]["summer"]["attention"] == []
    memory.wait(1)
    memory.feed([impression(n) for n in range(20, 40)])
    [trouble] = memory.status()["campaigns"]["summer"]["attention"]
    assert trouble == "No impression has had its feature device since that was erased."
