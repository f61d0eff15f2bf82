"""Impressions that say which ads were eligible."""

import random
from collections import Counter

import pytest

from consumer.admin.check.run import check
from consumer.admin.reshard import reshard
from consumer.journal import record
from tests.support import oracle
from tests.support.rigs import MemoryApp, click, conversion, impression

THIRTY = [f"ad {number}" for number in range(30)]


def absences(app):
    return oracle.absences_in(app.case())


def finding(app):
    return app.status()["campaigns"]["summer"]


def random_lists(ids, ads, seed=0):
    """Returns the impressions, and each one's ad with the ads that were missing."""
    luck, shown, truth = random.Random(seed), [], {}
    for id in ids:
        eligible = luck.sample(ads, luck.randint(1, len(ads)))
        shown.append(impression(id, eligible[0], eligible=eligible))
        truth[id] = eligible[0], set(ads) - set(eligible)
    return shown, truth


@pytest.mark.parametrize("move", ["none", "restart", "kill", "reshard", "import", "reset and undo"])
def test_later_clicks_and_orders_know_their_impressions_list_through_any_move(move):
    app = MemoryApp(conversions_topic="orders")
    app.apply({"summer": {"ads": THIRTY}})
    shown, truth = random_lists(range(300), THIRTY)
    app.feed(shown[:1], [click(0)])  # Later ids bring further bits.
    app.feed(shown[1:], map(click, range(3, 150, 3)))
    if move == "restart":
        app.workers[0].stop()
    app.kill()
    if move == "reshard":
        reshard(app.cluster, app.settings, 3, app.clock)
        app.settings = app.settings.model_copy(update={"shards": 3})
    elif move == "import":
        file, app = app.export(), MemoryApp(app.cluster, app_id="new", conversions_topic="orders")
        app.apply({"summer": {"ads": THIRTY[::-1]}})
        app.import_(file, overwrite=True)
    elif move == "reset and undo":
        app.command("reset", "summer")
    app.feed(clicks=map(click, range(150, 300, 3)))
    app.feed(conversions=[conversion(id, id, 2) for id in range(0, 300, 6)])
    if move == "reset and undo":
        app.command("undo", "summer")

    expected = Counter()
    for id, (ad, missing) in truth.items():
        for other in missing:
            expected.update([(ad, other, kind) for kind, every in enumerate((1, 3, 6)) if id % every == 0])
    assert absences(app) == expected


def test_a_list_that_makes_no_sense_withholds_the_verdict_and_check_says_so(memory):
    memory.apply({"summer": {"ads": ["A", "B", 7]}})
    senseless = [True, "A,B", {"A": 1}, [["A"]], ["A", None], ["A", 1.5], ["B"], ["a"]]
    sound = [["A", 7, "A", "unknown"], ["7", "A"], ["A", "B", 7], [], None]
    memory.feed([impression(id, eligible=each) for id, each in enumerate(senseless + sound)])
    assert (memory.ledger(), absences(memory)) == ({"counted": 13}, {("A", "B", 0): 2})
    assert finding(memory)["too_many_restricted"]
    said = "\n".join(" ".join(line) for line in check(memory.cluster, memory.settings, 1000, None).lines)
    assert "In 6 of 11 impressions, eligible is not a list of ads" in said
    assert "In 2 of 11 impressions, eligible lacks the ad that was shown" in said


def test_lists_that_could_not_be_used_are_forgotten_with_their_ads(memory):
    memory.apply({"summer": {"ads": ["old", "A", "B"]}})
    memory.feed([impression(f"old {id}", "old", eligible="too many") for id in range(500)])
    memory.feed([impression(id, "AB"[id % 2]) for id in range(1000)], [click(id) for id in range(0, 400, 2)])
    assert finding(memory)["too_many_restricted"]
    memory.apply({"summer": {"ads": ["A", "B"]}})
    assert finding(memory)["winner"] == "A"


def test_the_list_can_be_mapped():
    app = MemoryApp(impressions={"eligible": "request.candidates"})
    app.apply()
    app.feed([impression(1, request={"candidates": ["A"]}), impression(2, eligible=["A"])])
    assert absences(app) == {("A", "B", 0): 1}


def test_state_does_not_grow_with_the_number_of_lists(memory):
    memory.apply({"summer": {"ads": THIRTY}})
    sizes = []
    for first in (0, 20_000):
        memory.feed(random_lists(range(first, first + 20_000), THIRTY, seed=first)[0])
        history = memory.case().history
        sizes.append(sum(table.nbytes for table in history.tables().values()) / len(history.starts))
    assert sizes[0] == pytest.approx(sizes[1], rel=0.02)
    assert memory.workers[0].intake._lists.bytes <= record.FEW_LIST_BYTES


def test_long_lists_fit_in_the_journal_and_withhold_the_verdict(memory):
    ads = [f"{number}" for number in range(1000)]
    memory.apply({"summer": {"ads": ads}})
    memory.feed(random_lists(range(700), ads)[0], map(click, range(0, 700, 2)))
    journal = [each[3] for at, log in memory.cluster.logs.items() if "journal" in at.topic for each in log.records]
    assert max(map(len, journal)) <= record.MAX_RECORD_BYTES < sum(map(len, journal))
    assert memory.ledger() == {"counted": 1050}
    assert finding(memory)["too_many_restricted"]
    assert len({other for _, other, _ in absences(memory)}) == 8


def test_a_winner_is_withheld_if_the_lists_were_too_long_to_send(memory):
    memory.apply()
    memory.feed([impression(id, "AB"[id % 2]) for id in range(2000)], map(click, range(0, 600, 2)))
    assert finding(memory)["winner"] == "A"
    memory.feed([impression(id, eligible="too many") for id in range(2000, 2100)])
    assert finding(memory)["winner"] is None
    assert "not known whether an ad had a better audience" in finding(memory)["summary"]


def test_ads_that_come_and_go_never_run_out_of_bits(memory):
    expected = Counter()
    for day in range(70):
        memory.apply({"summer": {"ads": ["A", f"day {day}"]}})
        memory.feed([impression(day, eligible=["A"])], [click(day - 1)] if day else [])
        expected.update([("A", f"day {day}", 0), *[("A", f"day {day - 1}", 1)] * (day > 0)])
    memory.workers[0].stop()
    memory.kill()
    memory.feed(clicks=[click(69)])
    assert absences(memory) == expected + Counter([("A", "day 69", 1)])
    assert not finding(memory)["too_many_restricted"]


def test_ads_that_are_never_eligible_together_are_not_compared(memory):
    memory.apply({"summer": {"ads": list("ABCD"), "policy": "prove"}})
    shown = [impression(id, "ABCD"[id % 4], eligible=list("AB" if id % 4 < 2 else "CD")) for id in range(8000)]
    memory.feed(shown, [click(id) for id in range(8000) if id // 4 % 100 < (40, 20, 5, 5)[id % 4]])
    said = finding(memory)
    assert (said["verdict"], said["leader"], said["beaten"], said["never_beside"]) == ("open", "A", ["B"], ["C", "D"])
    assert "A has not been eligible for the same visitors as C and D" in said["summary"]
