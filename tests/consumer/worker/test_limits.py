"""Dates, caps and time zones, from a campaigns file to what a client may show."""

import json
import random
import time
import tomllib
from collections import Counter
from datetime import UTC, date, datetime, timedelta

import pytest

from adbandit import Client
from adbandit._serving import Serving
from consumer.admin.status.read import read_status
from consumer.admin.status.subject import read_subject
from consumer.cli.status_text import print_status
from consumer.clock import iso_time
from consumer.config.campaigns_file import CampaignsFile
from consumer.pages.campaign import CampaignView
from consumer.pages.span import Span
from policies.serving.registry import POLICIES
from tests.support.days import daily
from tests.support.rigs import T0, MemoryApp, click, conversion, impression, wait_for

RATES = {"A": 0.5, "B": 0.4, "C": 0.1, "D": 0.1, "E": 0.1}


def declare(app, ads="ABCDE", **settings):
    app.apply({"summer": {"ads": list(ads), **settings}})


def teach(app, each=600):
    ids = [(f"{ad}{number}", ad, number < rate * each) for ad, rate in RATES.items() for number in range(each)]
    app.feed([impression(id, ad) for id, ad, _ in ids], [click(id) for id, _, clicked in ids if clicked])


def menu(app, later_seconds=0, context=None):
    return Serving(app.recommendation()).menu(context, app.clock.ms + later_seconds * 1000)


def not_shown(app):
    return {ad: row["not_shown"] for ad, row in app.status()["campaigns"]["summer"]["ads"].items() if row["not_shown"]}


def at(*moment, zone=UTC):
    return int(datetime(*moment, tzinfo=zone).timestamp() * 1000)


@pytest.mark.parametrize("policy", POLICIES)
def test_the_share_of_an_ad_that_may_not_be_shown_goes_to_the_next_best(memory, policy):
    declare(memory, policy=policy, min_weight={"E": 0.1})
    teach(memory)
    even = policy == "uniform"
    weights = menu(memory).among(["B", "C", "D", "E"]).weights
    assert (weights["B"], weights["E"]) == pytest.approx((0.25, 0.25) if even else (0.9, 0.1), abs=0.003)
    pages = Counter(
        frozenset(choice.ad for choice in menu(memory).among(list("ABCD")).many(2, key)) for key in range(300)
    )
    assert pages[frozenset("AB")] / 300 == pytest.approx(1 / 6 if even else 1, abs=0.06)

    declare(memory, policy=policy, min_weight={"E": 0.1}, limits={"A": {"max_weight": 0.1}})
    memory.step()
    expected = {"A": 0.1} | (dict.fromkeys("BCDE", 0.225) if even else {"B": 0.8, "C": 0, "D": 0, "E": 0.1})
    assert memory.recommendation()["weights"] == pytest.approx(expected, abs=0.003)
    assert menu(memory).weights == pytest.approx(memory.recommendation()["weights"], abs=1e-8)


def test_the_next_best_for_revenue_is_the_one_that_earns():
    app = MemoryApp(conversions_topic="orders")
    declare(app, reward="revenue")
    teach(app)
    values = {"A": 50, "B": 1, "C": 1, "D": 40, "E": 1}
    app.feed(conversions=[conversion(f"{ad}{n}", f"{ad}{n}", value) for ad, value in values.items() for n in range(50)])
    assert menu(app).among(list("BCDE")).weights["D"] > 0.95


def test_the_next_best_is_that_of_the_segment_and_caps_hold_there(memory):
    declare(memory, "ABC", context=["device"], limits={"A": {"max_weight": 0.3}})
    luck, rates = random.Random(0), {"tv": {"A": 0.6, "B": 0.4, "C": 0.1}, "pc": {"A": 0.6, "B": 0.1, "C": 0.4}}
    visits = [(id, luck.choice("ABC"), luck.choice(["tv", "pc"])) for id in range(4000)]
    shown = [impression(id, ad, context={"device": device}) for id, ad, device in visits]
    memory.feed(shown, [click(id) for id, ad, device in visits if luck.random() < rates[device][ad]])
    assert "context" not in memory.recommendation(), "a reader that ignores the rule would pass the cap"
    for device, second in (("tv", "B"), ("pc", "C")):
        segment = menu(memory, context={"device": device})
        assert (segment.weights["A"], segment.weights[second]) == pytest.approx((0.3, 0.7), abs=0.01)
        assert segment.among(["B", "C"]).weights[second] > 0.99


def test_a_cap_wins_over_a_floor_the_holdout_and_eligible(memory):
    declare(memory, "AB", min_weight=0.4, holdout=0.5, limits={"A": {"max_weight": 0.1}})
    memory.step()
    for eligible, others in ((["A", "B"], "B"), (["A"], None)):
        drawn = Counter(choice and choice.ad for choice in map(menu(memory).among(eligible).one, range(5000)))
        assert (drawn["A"], drawn[others]) == (pytest.approx(500, abs=70), 5000 - drawn["A"])


def test_ads_start_and_end_on_time_with_or_without_a_worker(memory):
    start = T0 + 100_000
    limits = {"A": {"ends": iso_time(start + 100_000)}, "B": {"starts": iso_time(start + 50_000)}}
    declare(memory, "AB", starts=iso_time(start), ends=iso_time(start + 150_000), limits=limits, min_weight=0.1)
    memory.step()
    first = Serving(memory.recommendation())
    for after_ms, ads in [(-1000, ""), (0, "A"), (49_000, "A"), (50_000, "AB"), (100_000, "B"), (150_000, "")]:
        memory.clock.ms = start + after_ms
        memory.step(1)
        assert set(first.menu(None, start + after_ms).weights) == set(memory.recommendation()["weights"]) == set(ads)
    assert not_shown(memory) == {"A": "ended", "B": "ended"}


def test_a_total_cap_ends_an_ad_until_it_is_raised(memory):
    declare(memory, limits={"A": {"max_impressions": 601}})
    teach(memory)
    assert menu(memory).weights["A"] > 0.9
    memory.feed([impression("last")])
    assert "A" not in menu(memory).weights
    assert menu(memory).weights["B"] > 0.99
    campaign = memory.status()["campaigns"]["summer"]
    assert (campaign["winner"], campaign["left_out"], not_shown(memory)) == ("B", ["A"], {"A": "max_impressions"})
    declare(memory, limits={"A": {"max_impressions": 10**6}})
    memory.step()
    assert menu(memory).weights["A"] > 0.9
    assert "The caps of A start again too" in memory.command("reset", "summer").lines[-1]


@pytest.mark.parametrize("cap", ["max_impressions", "max_daily_impressions"])
def test_a_capped_ad_stops_within_two_minutes_of_the_last_complete_count(memory, cap):
    declare(memory, "AB", limits={"A": {cap: 10**9}})
    memory.wait(400)
    assert [set(menu(memory, seconds).ads) for seconds in (0, 60, 119)] == [{"A", "B"}, {"A", "B"}, {"B"}]
    memory.workers[0].intake.survey = lambda _: None  # No mark says any longer that the input has been read.
    memory.wait(119)
    assert (memory.recommendation()["weights"], not_shown(memory)) == ({"B": 1}, {"A": "counts_behind"})
    memory.kill()
    memory.wait(6)
    assert set(menu(memory).ads) == {"A", "B"}


def test_without_workers_a_capped_ad_stops_when_its_traffic_would_reach_the_cap(memory):
    declare(memory, "A", limits={"A": {"max_impressions": 2200}})
    for second in range(100):
        memory.send([impression(f"{second} {number}") for number in range(20)])
        memory.clock.ms = T0 + 1000 * (second + 1)
        memory.step(3)
    assert [menu(memory, seconds).ads for seconds in (8, 13)] == [("A",), ()]


def test_an_ad_that_is_nearly_at_its_cap_is_shown_without_gaps_after_a_burst(memory):
    declare(memory, "A", limits={"A": {"max_impressions": 100}})
    memory.feed([impression(id) for id in range(99)])
    for _ in range(60):
        memory.clock.sleep(0.25)
        assert menu(memory).ads == ("A",)
        memory.step(1)


def test_a_daily_cap_starts_again_at_the_campaigns_midnight(memory):
    memory.clock.ms = at(2026, 6, 1, 18, 28)  # Two minutes before midnight, in a zone at half past.
    declare(memory, "AB", timezone="Asia/Kolkata", limits={"A": {"max_daily_impressions": 50}})
    memory.feed([impression(id) for id in range(50)])
    assert not_shown(memory) == {"A": "max_daily_impressions"}
    memory.wait(100)
    assert "A" not in menu(memory).ads
    memory.wait(40)
    assert "A" in menu(memory).ads
    limits = memory.status()["campaigns"]["summer"]["ads"]["A"]["limits"]
    assert (limits["impressions_today"], limits["max_daily_impressions"]) == (0, 50)


@pytest.mark.parametrize(
    ("zone", "day", "quarters"),
    [
        ("Europe/Berlin", date(2026, 3, 29), 92),
        ("Europe/Berlin", date(2025, 10, 26), 100),
        ("America/Santiago", date(2025, 9, 7), 92),  # It has no midnight.
        ("Australia/Lord_Howe", date(2026, 4, 5), 98),
        ("Asia/Kathmandu", date(2026, 4, 5), 96),
    ],
)
@pytest.mark.parametrize("days_ago", [3, 40])
def test_days_follow_the_zone(memory, zone, day, quarters, days_ago):
    first_ms = at(day.year, day.month, day.day) - 86_400_000
    memory.clock.ms = first_ms + days_ago * 86_400_000
    declare(memory, "AB", timezone=zone)
    shown = [impression(number, timestamp=first_ms + number * 900_000) for number in range(3 * 96)]
    memory.feed(shown + [impression(f"now {number}", "B") for number in range(8)])
    assert [counts.impressions for _, ad, counts in daily(memory.case(), day, day)] == [quarters]
    assert memory.case().result(day, day).campaign.ads["A"].impressions == quarters


def test_a_change_of_zone_moves_the_days_and_keeps_every_total():
    app = MemoryApp(conversions_topic="orders")
    declare(app, "AB")
    times = dict(enumerate(range(T0 - 30 * 86_400_000, T0, 7_200_000)))
    app.feed(
        [impression(id, timestamp=at) for id, at in times.items()],
        [click(id, timestamp=at) for id, at in times.items()],
    )
    before = daily(app.case())
    for zone in ("Pacific/Auckland", "America/St_Johns", "UTC"):
        declare(app, "AB", timezone=zone)
        app.feed(conversions=[conversion(359, zone, 1, timestamp=T0)])
        app.workers[0].stop()
        app.kill()
        rows = daily(app.case())
        assert [sum(counts[kind] for *_, counts in rows) for kind in (0, 1)] == [360, 360]
        by_day = Counter(app.case().campaign.zone.time_of(at).date() for at in times.values())
        assert (app.case().undated(), {day: counts.impressions for day, _, counts in rows}) == ({}, by_day)
    assert [counts[:2] for *_, counts in rows] == [counts[:2] for *_, counts in before]
    assert sum(counts.revenue for *_, counts in rows) == 3


def read(text):
    return CampaignsFile.model_validate(tomllib.loads(f'[campaigns.c]\nads = ["A", "B"]\n{text}')).campaigns["c"]


@pytest.mark.parametrize(
    ("written", "start", "end"),
    [
        ("2027-03-28", at(2027, 3, 27, 23), at(2027, 3, 28, 22)),
        ('"2027-03-28"', at(2027, 3, 27, 23), at(2027, 3, 28, 22)),
        ("2027-03-01T09:00:00", at(2027, 3, 1, 8), at(2027, 3, 1, 8)),
        ('"2027-02-28T24:00:00"', at(2027, 2, 28, 23), at(2027, 2, 28, 23)),
        ('"2027-03-01 09:00"', at(2027, 3, 1, 8), at(2027, 3, 1, 8)),
        ("2027-03-01T09:00:00-05:00", at(2027, 3, 1, 14), at(2027, 3, 1, 14)),
        ('"2027-03-01t09:00:00z"', at(2027, 3, 1, 9), at(2027, 3, 1, 9)),
    ],
)
def test_the_ways_to_write_a_time(written, start, end):
    starting, ending = (read(f'timezone = "Europe/Berlin"\n{key} = {written}') for key in ("starts", "ends"))
    assert (starting.bounds_ms(starting.zone)[0], ending.bounds_ms(ending.zone)[1]) == (start, end)
    assert type(ending).model_validate(json.loads(ending.model_dump_json())) == ending


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("starts = 2027-03-02\nends = 2027-03-01", "which is not after it starts"),
        ("ends = 2027-03-01\nlimits.A.starts = 2027-03-02", "'A' starts at 2027-03-02, after the campaign ends"),
        ("starts = 2027-03-02\nlimits.A.ends = 2027-03-01", "before the campaign starts"),
        ("limits.A = { starts = 2027-03-02, ends = 2027-03-01 }", "limits.A: it ends at"),
        ("min_weight.A = 0.3\nlimits.A.max_weight = 0.2", "above its max_weight of 0.2"),
        ("limits.A.max_weight = 0.2\nlimits.B.max_weight = 0.7", "add up to 0.9"),
        ("limits.a.max_weight = 0.2", "limits names 'a', which is not in ads"),
        ("limits.A.max_weight = 20", "less than or equal to 1"),
        ("limits.A.max_daily = 20", "Did you mean"),
        ("limits.A.max_impressions = true", "cannot be true or false"),
        ('timezone = "berlin"', "Did you mean 'Europe/Berlin'"),
        ('timezone = "UTC+2"', "An offset would not follow"),
        ("limits.A.min_weight = 0.2", "belongs to the campaign"),
        ("max_impressions = 5", "set for one ad"),
        ("limits.max_weight = 0.5", "each key of `limits` is an ad"),
        ('timezone = "localtime"', "unknown time zone"),
        ('timezone = "../../etc/passwd"', "unknown time zone"),
        ('starts = "01/03/2027"', "must be a date such as"),
        ("starts = 09:00:00", "must be a date such as"),
        ("starts = 1780000000", "must be a date such as"),
        ("ends = 9999-12-31", "must be in the years"),
        ('timezone = "Europe/Berlin"\nstarts = 2027-03-28T02:30:00', "does not exist in Europe/Berlin"),
        ('timezone = "Europe/Berlin"\nends = 2027-10-31T02:30:00', "comes twice in Europe/Berlin"),
    ],
)
def test_limits_that_make_no_sense_are_refused(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_status_and_the_page_show_dates_caps_and_reasons(memory, capsys):
    limits = {"A": {"max_impressions": 600}, "B": {"starts": "2027-03-05", "max_weight": 0.2}}
    declare(memory, "AB", timezone="Europe/Berlin", ends="2027-03-31", limits=limits)
    teach(memory)
    print_status(read_status(memory.cluster, memory.settings, memory.clock))
    page = CampaignView(read_subject(memory.cluster, memory.settings, "summer", memory.clock), Span()).html(T0)
    for text in (" ".join(capsys.readouterr().out.split()), page):
        for said in (
            "600 of 600 (100%)",
            "cap reached",
            "not started",
            "5 Mar 2027 00:00",
            "31 Mar 2027 24:00",
            "20%",
            "Europe/Berlin",
        ):
            assert said in text
    campaign = json.loads(json.dumps(memory.status()))["campaigns"]["summer"]
    assert (campaign["timezone"], campaign["ends"]) == ("Europe/Berlin", "2027-04-01T00:00:00+02:00")
    assert campaign["ads"]["B"]["limits"]["starts"] == "2027-03-05T00:00:00+01:00"
    declare(memory, "AB", timezone="Europe/Berlin", ends="2027-03-31", limits=limits | {"A": {"max_impressions": 700}})
    assert memory.case().changes[-1].text == "limits.A.max_impressions 600 -> 700"


def test_on_kafka_a_cap_is_passed_by_under_two_seconds_of_traffic_and_dates_outlive_the_worker(app):
    cap, per_second = 1500, 400
    declare(app, "AB", policy="uniform", limits={"A": {"max_impressions": cap}})
    worker, settings, shown = app.start(), app.settings, Counter()
    topics = {"impressions_topic": settings.impressions_topic, "clicks_topic": settings.clicks_topic}
    with Client(settings.bootstrap_servers, app_id=settings.app_id, **topics) as client:
        wait_for(lambda: client.choose("summer", eligible=["A"]))
        began = time.monotonic()
        for number in range(7 * per_second):
            time.sleep(max(0, began + number / per_second - time.monotonic()))
            if choice := client.choose("summer", eligible=["A"]):
                shown[choice.ad] += 1
                client.impression(choice)
        assert 0.9 * cap <= shown["A"] <= cap + 2 * per_second

        start = datetime.now(UTC) + timedelta(seconds=8)
        declare(app, "C", limits={"C": {"starts": start.isoformat()}})
        wait_for(lambda: client.choose("summer") is None)
        worker.kill()
        assert datetime.now(UTC) < start
        assert wait_for(lambda: client.choose("summer")).ad == "C"
        assert start <= datetime.now(UTC) < start + timedelta(seconds=1)
