"""A campaign's end: what is served after it, when its result is final, and when it is deleted."""

import random
import re
from collections import Counter
from itertools import count

import pytest

from adbandit import Client
from adbandit._errors import AdbanditError
from adbandit._serving import Serving
from consumer.admin.campaigns.editor import Editor
from consumer.admin.campaigns.retire import retire_with
from consumer.admin.campaigns.sending import send
from consumer.admin.reshard.run import reshard
from consumer.admin.status.every_case import EveryCase
from consumer.admin.status.read import read_status
from consumer.admin.status.subject import read_subject
from consumer.clock import iso_time
from consumer.learner.counts.histories import Histories
from consumer.pages.campaign import CampaignView
from consumer.pages.span import Span
from consumer.worker.loop import Worker
from policies.serving.registry import POLICIES
from tests.support.pages import Pages
from tests.support.rigs import T0, MemoryApp, WrongClock, click, conversion, impression, refund, wait_for

RATES = {"A": 0.05, "B": 0.3, "C": 0.15}
END_MS = T0 + 600_000
IDS = count()
# What goes on changing after a result is final.
LIVE = {"ledger", "paused", "attention"}
LIVE_BY_AD = {"after_end", "weight", "paused", "not_shown", "limits"}


def declare(app, **settings):
    spec = {"ads": list(RATES), "ends": iso_time(END_MS), "window_seconds": 300} | settings
    return app.apply({"summer": spec}, grace_seconds=60)


def traffic(app, rates=RATES, each=300, **fields):
    """Returns the ids that were not clicked, by ad."""
    shown, clicks, unclicked = [], [], {ad: [] for ad in rates}
    for ad, rate in rates.items():
        for number in range(each):
            shown.append(impression(id := f"i{next(IDS)}", ad, **fields))
            if number < rate * each:
                clicks.append(click(id, **fields))
            else:
                unclicked[ad].append(id)
    app.feed(shown, clicks)
    return unclicked


def until(app, time_ms):
    app.wait(max(time_ms - app.clock.ms, 0) / 1000)


def entry(app):
    return app.status()["campaigns"]["summer"]


def result(app):
    whole = entry(app)
    ads = {ad: {key: row[key] for key in row.keys() - LIVE_BY_AD} for ad, row in whole["ads"].items()}
    return {key: whole[key] for key in whole.keys() - LIVE} | {"ads": ads}


def menu(app):
    return Serving(app.recommendation()).menu(None, app.clock.ms)


def told(app):
    return {key: value for key, value in app.recommendation().items() if key in ("ended", "leader", "final")}


def finished(app, **settings):
    declare(app, **settings)
    traffic(app)
    until(app, END_MS + 500_000)
    assert entry(app)["final"]
    return app


@pytest.mark.parametrize("policy", POLICIES)
def test_it_stops_at_its_end_and_says_which_ad_led(memory, policy):
    declare(memory, policy=policy)
    traffic(memory)
    until(memory, END_MS - 20_000)
    assert (told(memory), entry(memory)["ended"]) == ({}, False)
    until(memory, END_MS + 1000)
    assert told(memory) == {"ended": True, "leader": "B", "final": False}
    assert (memory.recommendation()["ad"], memory.recommendation()["weights"]) == (None, {})
    now = entry(memory)
    assert (now["ended"], now["final"], now["leader"]) == (True, False, "B")
    assert now["final_at"][:19] == iso_time(END_MS + 360_000)[:19]
    until(memory, END_MS + 400_000)
    assert told(memory) == {"ended": True, "leader": "B", "final": True}


@pytest.mark.parametrize("policy", POLICIES)
def test_after_its_end_everyone_gets_the_leader_or_else_the_next_best(memory, policy):
    declare(memory, policy=policy, after_end="leader", holdout=0.2, min_weight=0.1)
    traffic(memory)
    before = Serving(memory.recommendation())
    assert before.menu(None, END_MS + 1).ads, "without a worker, it must go on serving"
    until(memory, END_MS + 1000)
    assert memory.recommendation()["weights"] == {"A": 0, "B": 1, "C": 0}
    assert {tuple(choice.ad for choice in menu(memory).many(3, key)) for key in range(200)} == {("B", "C", "A")}
    assert {menu(memory).among(["A", "C"]).many(1, key)[0].ad for key in range(200)} == {"C"}


def test_a_pause_or_a_cap_after_the_end_changes_what_is_served_but_not_who_led(memory):
    declare(memory, after_end="leader", limits={"C": {"max_impressions": 400}})
    traffic(memory)
    until(memory, END_MS + 1000)
    memory.command("pause", "summer", "B", True)
    memory.step()
    assert memory.recommendation()["ad"] == "C"
    traffic(memory, {"C": 0.1})
    until(memory, END_MS + 500_000)
    assert (memory.recommendation()["ad"], told(memory)["leader"]) == ("A", "B")
    assert (entry(memory)["winner"], sorted(entry(memory)["beaten"])) == ("B", ["A", "C"])


def test_clicks_within_the_window_can_still_change_the_leader(memory):
    declare(memory, after_end="leader")
    until(memory, END_MS - 30_000)
    unclicked = traffic(memory)
    until(memory, END_MS + 10_000)
    assert memory.recommendation()["ad"] == "B"
    memory.feed(clicks=map(click, unclicked["A"][:200]))
    until(memory, END_MS + 500_000)
    assert told(memory) == {"ended": True, "leader": "A", "final": True}
    assert (memory.recommendation()["ad"], entry(memory)["winner"]) == ("A", "A")


def test_without_any_traffic_the_control_is_served_and_no_leader_is_named(memory):
    declare(memory, after_end="leader", control="C")
    until(memory, END_MS + 1000)
    assert (memory.recommendation()["ad"], told(memory)["leader"]) == ("C", None)


@pytest.mark.parametrize("other_clicks", [0, 1])
def test_ads_that_cannot_be_compared_do_not_replace_the_control(memory, other_clicks):
    declare(memory, after_end="leader", control="C")
    traffic(memory, {"C": 0.04 * other_clicks}, timestamp=T0 - 86_400_000)
    traffic(memory, {"A": 0.2 * other_clicks}, each=5, timestamp=T0 - (not other_clicks) * 86_400_000)
    until(memory, END_MS + 500_000)
    assert (memory.recommendation()["ad"], told(memory)["leader"], entry(memory)["leader"]) == ("C", None, None)


def test_an_ad_that_reached_its_cap_is_named_while_it_is_left_out_and_judged_at_the_end(memory):
    declare(memory, after_end="leader", limits={"B": {"max_impressions": 1000}})
    traffic(memory, each=1000)
    memory.wait(320)
    summary = entry(memory)["summary"]
    assert "C's chance of being the best of the ads that are compared" in summary
    assert "Though left out, B had a higher click rate than C." in summary
    until(memory, END_MS + 500_000)
    assert (entry(memory)["winner"], told(memory)["leader"], memory.recommendation()["ad"]) == ("B", "B", "C")
    declare(memory, after_end="leader")
    memory.step()
    assert memory.recommendation()["ad"] == "B"


def test_the_list_has_the_counts_of_the_result(memory):
    traffic(finished(memory, after_end="leader"), {"B": 1})
    assert Pages(memory).settle().get(format="csv").splitlines()[1].startswith('"summer",900,150,')


def listed_totals(app, pages):
    """In the list, before any verdict is worked out, and in the summary of `status`."""
    [summary] = read_status(app.cluster, app.settings, app.clock, brief=True).overviews
    return {pages.follow().site.follower.current_board().entries["summer"].overview.totals[:2], summary.totals[:2]}


def test_no_list_ever_has_the_counts_from_after_the_end(memory):
    declare(memory, after_end="leader", window_seconds=3600)
    unclicked, pages = traffic(memory), Pages(memory)
    assert listed_totals(memory, pages) == {(900, 150)}
    until(memory, END_MS + 1000)
    traffic(memory, {"B": 0.5})
    assert listed_totals(memory, pages) == {(900, 150)}
    memory.feed(clicks=[click(unclicked["A"][0], timestamp=T0 + 1000)])
    assert listed_totals(memory, pages) == {(900, 151)}
    declare(memory, after_end="leader", window_seconds=3600, ends=iso_time(END_MS + 900_000))
    memory.wait(1)
    traffic(memory, {"B": 0.5}, each=10)
    assert listed_totals(memory, pages) == listed_totals(memory, Pages(memory)) == {(910, 156)}


def test_the_list_reads_the_history_of_a_final_result_only_once(memory, monkeypatch):
    pages = Pages(finished(memory, after_end="leader")).follow()
    traffic(memory, {"B": 1})
    follower = pages.follow().site.follower
    monkeypatch.delattr(Histories, "of")
    assert follower.entries_now(range(4))["summer"].overview.impressions == 900


def test_a_final_result_never_changes():
    app = MemoryApp(conversions_topic="conversions", shards=2)
    windows = {"conversion_window_seconds": 300, "refund_window_seconds": 300}
    declare(app, after_end="leader", reward="revenue", context=["device"], holdout=0.1, **windows)
    luck = random.Random(1)
    for device in ("mobile", "desktop"):
        ids = {f"{device}{number}": luck.choice("ABC") for number in range(1500)}
        clicked = [id for id, ad in ids.items() if luck.random() < RATES[ad]]
        shown = [impression(id, ad, context={"device": device}, visitor=id) for id, ad in ids.items()]
        app.feed(shown, map(click, clicked), conversions=[conversion(id, id, 20) for id in clicked[::2]])
    until(app, END_MS + 900_000)
    assert not entry(app)["final"], "refunds may still come"
    until(app, END_MS + 1_100_000)
    final, page = result(app), page_of(app)
    assert (final["final"], final["winner"]) == (True, "B")

    def check():
        assert result(app) == final
        assert told(app) == {"ended": True, "leader": "B", "final": True}

    traffic(app, {"A": 0.9, "B": 0.01}, context={"device": "tablet"})
    traffic(app, {"A": 0.9}, timestamp=T0 + 1000)
    app.feed([impression("x", "A")], [click("x")], conversions=[conversion("x", "o", 9000), refund("o", -100)])
    app.feed([impression(f"v{number}", context={"device": str(number)}) for number in range(4000)])
    check()
    assert entry(app)["ads"]["A"]["after_end"] == {
        "impressions": 4601,
        "clicks": 541,
        "conversions": 1,
        "revenue": 8900,
    }
    assert page_of(app).ads == [row._replace(weight=float(row.name == "B")) for row in page.ads]
    assert "Counted after its end, and not in this result: 4,901 impressions" in page_of(app).html(app.clock.ms)
    [whole] = EveryCase(app.cluster, app.settings)
    assert whole.history.totals()[0].sum() == 3000 + 4901

    app.command("pause", "summer", "B", True)
    app.clock.sleep(40 * 86_400)
    traffic(app, {"C": 0.5})
    check()
    app.workers[0].stop()
    app.kill()
    app.step()
    check()
    backup = app.export()
    app.workers[0].stop()
    app.kill()
    reshard(app.cluster, app.settings, 3, app.clock)
    app.settings = app.settings.model_copy(update={"shards": 3})
    traffic(app, {"A": 0.9}, timestamp=T0 + 1000)
    check()
    app = MemoryApp(conversions_topic="conversions")
    app.clock.sleep(41 * 86_400)
    app.import_(backup)
    traffic(app, {"A": 0.9}, timestamp=T0 + 1000)
    check()


def page_of(app):
    return CampaignView(read_subject(app.cluster, app.settings, "summer", app.clock), Span())


def test_traffic_after_the_end_does_not_hold_up_the_verdict():
    app = MemoryApp(conversions_topic="conversions")
    declare(app, after_end="leader", reward="conversions", conversion_window_seconds=120)
    ids = [(f"{ad}{number}", ad, number < 300 * rate) for ad, rate in RATES.items() for number in range(300)]
    until(app, END_MS - 10_000)
    bought = [id for id, _, buys in ids if buys]
    app.feed(
        [impression(id, ad) for id, ad, _ in ids], map(click, bought), None, [conversion(id, id, 5) for id in bought]
    )
    until(app, END_MS + 1000)
    assert entry(app)["winner"] is None
    while app.clock.ms < END_MS + 600_000:
        traffic(app, {"B": 0}, each=10)
        app.wait(10)
    assert (entry(app)["winner"], entry(app)["final"]) == ("B", False)


def test_a_replay_of_events_from_before_the_end_is_waited_for(memory):
    memory.clock.sleep(86_400)
    declare(memory)
    for _ in range(6):
        traffic(memory, each=20, timestamp=T0)
        memory.wait(25)
    assert not entry(memory)["final"]
    memory.wait(700)
    assert (entry(memory)["final"], memory.counts()["B"]) == (True, (120, 36))


def test_a_backlog_is_read_before_the_leader_is_named(memory):
    declare(memory, after_end="leader")
    traffic(memory, each=20)
    memory.kill()
    ids = [f"late{number}" for number in range(30_000)]
    memory.send([impression(id, "AB"[number % 2]) for number, id in enumerate(ids)], map(click, ids[::2]))
    until_ms = END_MS + 86_400_000
    memory.clock.sleep((until_ms - memory.clock.ms) / 1000)
    memory.wait(200)
    assert {each.get("leader") for each in memory.records("recommendations")} == {None, "A"}
    assert entry(memory)["final"]


def test_what_would_change_a_final_result_is_refused(memory):
    final = result(finished(memory))
    for attempt in (
        lambda: memory.command("reset", "summer"),
        lambda: memory.exclude("summer", iso_time(T0), "now"),
        lambda: declare(memory, ads=["A", "C"]),
        lambda: declare(memory, ends=iso_time(END_MS - 1000)),
    ):
        with pytest.raises(AdbanditError, match="result of summer is final"):
            attempt()
    with pytest.raises(AdbanditError, match="nothing to undo"):
        memory.command("undo", "summer")
    declare(memory, after_end="leader")
    memory.step()
    assert (memory.recommendation()["ad"], result(memory)) == ("B", final)


@pytest.mark.parametrize("worker_is_behind", [False, True])
def test_a_later_end_opens_it_again_without_what_came_between(memory, monkeypatch, worker_is_behind):
    finished(memory, after_end="leader")
    if worker_is_behind:
        monkeypatch.setattr(memory, "feed", memory.send)
    traffic(memory, {"B": 1})
    monkeypatch.undo()
    memory.clock.sleep(1)
    [line] = declare(memory, after_end="leader", ends=iso_time(END_MS + 86_400_000)).lines
    assert "no longer final" in line
    traffic(memory)
    now = entry(memory)
    assert (told(memory), now["ended"], now["final"]) == ({}, False, False)
    assert (memory.counts()["B"], now["ads"]["B"]["after_end"]["clicks"]) == ((600, 180), 300)


def test_keep_days_deletes_it_and_the_same_file_does_not_bring_it_back(memory):
    finished(memory, after_end="leader", keep_days=0.01)
    assert entry(memory)["deleted_at"][:19] == iso_time(END_MS + 864_000)[:19]
    until(memory, END_MS + 850_000)
    assert "summer" in memory.status()["campaigns"]
    until(memory, END_MS + 870_000)
    assert not memory.status()["campaigns"]
    assert not memory.export().campaigns
    assert not (memory.recommendation() or {}).get("weights")
    [line] = declare(memory, after_end="leader", keep_days=0.01).lines
    assert "keep_days" in line
    assert not memory.status()["campaigns"]


def test_an_end_in_the_past_keeps_what_was_counted_with_its_clicks(memory):
    declare(memory)
    unclicked = traffic(memory)
    [line] = declare(memory, ends=iso_time(T0 - 86_400_000)).lines
    assert "stays in its result" in line
    memory.feed(clicks=map(click, unclicked["A"][:5]))
    memory.clock.sleep(1)
    traffic(memory)
    assert memory.counts()["A"] == (300, 20)


@pytest.mark.parametrize("command", ["undo", "reset", "exclude"])
def test_a_change_that_the_final_result_overtakes_is_reported(memory, monkeypatch, command):
    declare(memory)
    traffic(memory)
    memory.command("reset", "summer")

    def send_late(*arguments):
        until(memory, END_MS + 500_000)
        return send(*arguments)

    monkeypatch.setattr(f"consumer.admin.campaigns.{command}.send", send_late)
    with pytest.raises(AdbanditError, match="result of summer is final"):
        memory.exclude("summer", "2026-05-28", "2026-05-28") if command == "exclude" else memory.command(
            command, "summer"
        )


@pytest.mark.parametrize("remedy", [lambda app: app.command("undo", "summer"), lambda app: declare(app, keep_days=7)])
def test_a_mistyped_year_does_not_delete_a_campaign_for_good(memory, remedy):
    declare(memory, keep_days=7)
    traffic(memory)
    [line] = declare(memory, keep_days=7, ends="2025-03-31").lines
    memory.wait(100)
    assert "undo" in line
    assert not memory.status()["campaigns"]
    remedy(memory)
    traffic(memory)
    assert memory.counts()["B"] == (600, 180)
    assert memory.recommendation()["ad"]


def test_a_discarded_campaign_is_deleted_an_hour_later(memory):
    declare(memory, ends=None)
    retire_with(Editor.open(memory.cluster, memory.settings, memory.clock), ["summer"], discard=True)
    memory.wait(3500)
    assert "summer" in memory.export().campaigns
    memory.wait(200)
    assert not memory.export().campaigns


@pytest.mark.parametrize("from_the_start", [False, True])
def test_a_clock_that_is_a_year_off_for_ten_seconds_ends_nothing(memory, from_the_start):
    declare(memory, keep_days=1)
    traffic(memory)
    memory.kill()
    clock = WrongClock(memory.clock, 365 * 86_400 * from_the_start)
    memory.workers.append(Worker(memory.cluster, memory.settings, clock))
    memory.step()
    clock.off_by_seconds = 365 * 86_400
    memory.wait(10)
    clock.off_by_seconds = 0
    memory.wait(100)
    traffic(memory)
    assert (told(memory), memory.counts()["B"]) == ({}, (600, 180))
    assert memory.recommendation()["ad"]
    until(memory, END_MS + 500_000)
    assert told(memory) == {"ended": True, "leader": "B", "final": True}


def test_a_frozen_worker_cannot_end_or_delete_what_was_prolonged(memory, monkeypatch):
    declare(memory, keep_days=0.001)
    traffic(memory)
    writer, held = memory.workers[0]._link.writer, []
    send = writer.send

    def hold_commands(topic, value, *rest, **options):
        is_command = topic == memory.settings.topic("journal") and value[16] == 1
        return held.append((topic, value, options)) if is_command else send(topic, value, *rest, **options)

    monkeypatch.setattr(writer, "send", hold_commands)
    until(memory, END_MS + 100_000)
    monkeypatch.undo()
    assert len(held) > 2
    declare(memory, keep_days=0.001, ends=iso_time(END_MS + 86_400_000))
    for topic, value, options in held:
        send(topic, value, **options)
    memory.step()
    assert (told(memory), memory.counts()["B"]) == ({}, (300, 90))


def test_a_whole_life_on_real_kafka(app):
    app.start().wait_until_ready()
    spec = {"ads": list(RATES), "policy": "uniform", "window_seconds": 2, "after_end": "leader"}
    endless = {key: value for key, value in spec.items() if key != "after_end"}
    app.apply({"summer": endless}, grace_seconds=1)
    ids = [(f"{ad}{number}", ad, number < 300 * rate) for ad, rate in RATES.items() for number in range(300)]
    at = {"timestamp": app.clock.now_ms()}
    app.send([impression(id, ad, **at) for id, ad, _ in ids], [click(id, **at) for id, _, clicked in ids if clicked])
    app.wait_until_read(1050)
    spec["ends"] = iso_time(app.clock.now_ms() + 2000)
    app.apply({"summer": spec})
    wait_for(lambda: told(app).get("final"))
    with Client(bootstrap_servers=app.settings.bootstrap_servers, app_id=app.settings.app_id) as client:
        assert Counter(client.choose("summer").ad for _ in range(200)) == {"B": 200}
        assert "this result is final" in " ".join(app.run("status", "summer").stdout.split())
        app.apply({"summer": spec | {"keep_days": (app.clock.now_ms() + 3000 - at["timestamp"]) / 86_400_000}})
        wait_for(lambda: client.choose("summer") is None and not app.export().campaigns)


def test_a_time_that_has_passed_is_not_promised(memory):
    declare(memory, keep_days=1)
    traffic(memory)
    until(memory, END_MS + 1000)
    assert re.search(r"this result until \d.* deleted on \d", memory.case().result().end_in_words)
    memory.clock.sleep(2 * 86_400)
    assert memory.case().result().end_in_words.endswith("until a worker makes it final. It is due to be deleted.")


def test_a_snapshot_from_before_the_end_does_not_contradict_the_leader(memory, monkeypatch):
    declare(memory, after_end="leader")
    traffic(memory, {"A": 0.3, "B": 0.1})
    memory.wait(61)
    traffic(memory, {"A": 0.05, "B": 0.5}, each=1500)
    memory.wait(1)
    declare(memory, after_end="leader", ends=iso_time(memory.clock.ms))
    memory.wait(3)
    monkeypatch.setattr("consumer.admin.status.read.QUICK_IDS", 100)
    monkeypatch.setattr("consumer.web.ui.copies.QUICK_IDS", 100)
    shown = read_status(memory.cluster, memory.settings, memory.clock).as_json()["campaigns"]["summer"]
    assert (shown["totals"]["impressions"], told(memory)["leader"]) == (600, "B")
    assert (shown["leader"], shown["winner"], shown["ads"]["B"]["weight"]) == ("B", None, 1)
    assert "waits for the next snapshot" in shown["summary"]
    assert shown["summary"] in Pages(memory).follow().get("/campaigns/summer")


def test_a_leader_that_is_removed_after_the_end_is_replaced(memory):
    declare(memory, after_end="leader", window_seconds=86_400)
    traffic(memory)
    until(memory, END_MS + 1000)
    declare(memory, after_end="leader", window_seconds=86_400, ads=["A", "C"])
    memory.wait(3)
    assert (told(memory)["leader"], entry(memory)["leader"]) == ("C", "C")


def test_a_removed_ad_keeps_its_counts_from_after_the_end(memory):
    declare(memory, after_end="leader")
    traffic(memory, {"A": 0.1, "B": 0.3})
    until(memory, END_MS + 1000)
    traffic(memory, {"B": 0.5, "C": 0.5}, each=10)
    before = entry(memory)["ads"]
    declare(memory, after_end="leader", ads=["A"])
    removed = entry(memory)["removed_ads"]
    assert [row["after_end"]["impressions"] for row in removed.values()] == [10, 10]
    for key in ("impressions", "after_end", "excluded", "surplus"):
        assert [removed[ad][key] for ad in "BC"] == [before[ad][key] for ad in "BC"]
