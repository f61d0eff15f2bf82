"""`adbandit exclude`."""

import random

import pytest

from adbandit._errors import AdbanditError
from consumer.admin.campaigns import commands
from consumer.admin.reshard import reshard
from consumer.clock import iso_time
from policies.counts.zone import DAY_MS, HOUR_MS
from tests.support.pages import Pages
from tests.support.rigs import T0, MemoryApp, click, conversion, impression, wait_for

START = T0 // HOUR_MS * HOUR_MS - 30 * HOUR_MS
SHOP = {"summer": {"ads": ["A", "B"], "reward": "revenue", "context": ["device"], "conversion_window_seconds": 200_000}}
BAD_HOURS = range(20, 23)
FROM, TO = (iso_time(START + hour * HOUR_MS) for hour in (BAD_HOURS.start, BAD_HOURS.stop))


def an_hour(hour):
    """Impressions, clicks and orders. In the bad hours, B is clicked on televisions nearly every time."""
    luck, shown, clicks, orders = random.Random(hour), [], [], []
    for number in range(150):
        id, ad, device = f"{hour}-{number}", luck.choice("AB"), luck.choice(["tv", "phone"])
        at = START + hour * HOUR_MS + luck.randrange(HOUR_MS)
        shown.append(impression(id, ad, timestamp=at, context={"device": device}, visitor=id, probability=0.5))
        if luck.random() < (0.9 if hour in BAD_HOURS and (ad, device) == ("B", "tv") else {"A": 0.14, "B": 0.1}[ad]):
            clicks.append(click(id, timestamp=at + 5000))
            orders.append(conversion(id, id, luck.randrange(5, 50), timestamp=at + luck.randrange(HOUR_MS)))
    return shown, clicks, orders


def shop(hours, held_back=()):
    """The clicks and orders of some hours are returned, and not sent."""
    app, later = MemoryApp(conversions_topic="orders", shards=1), ([], [])
    app.apply(SHOP)
    for hour in hours:
        shown, clicks, orders = an_hour(hour)
        if hour in held_back:
            later, clicks, orders = (later[0] + clicks, later[1] + orders), [], []
        app.feed(shown, clicks, 0, orders)
    return app, later


def summer(app):
    return app.status()["campaigns"]["summer"]


def answers(app):
    found = summer(app)
    ads = {ad: [row["weight"], row["reward_rate"], *row["reward_interval"]] for ad, row in found["ads"].items()}
    numbers = [found["lift"], *found["lift_interval"], found["reward_gained"], *ads["A"], *ads["B"]]
    return found["leader"], found["context"], pytest.approx(numbers, rel=0.02, abs=0.002)


def same(ours, theirs):
    return answers(ours)[:2] == answers(theirs)[:2] and answers(ours)[2].expected == answers(theirs)[2]


@pytest.mark.parametrize("then", ["nothing", "restart", "reshard", "export", "reset and undo"])
def test_the_result_is_that_of_a_campaign_that_never_had_those_hours(then):
    never, _ = shop(hour for hour in range(29) if hour not in BAD_HOURS)
    always, _ = shop(range(29))
    app, (clicks, orders) = shop(range(29), held_back=[21])
    assert not same(always, never)

    app.exclude("summer", FROM, TO)
    app.step()
    if then == "reset and undo":
        app.command("reset", "summer")
    elif then != "nothing":
        app.workers.pop().stop()
    if then == "reshard":
        reshard(app.cluster, app.settings, 2, app.clock)
        app.settings = app.settings.model_copy(update={"shards": 2})
    elif then == "export":
        file, app = app.export(), MemoryApp(app.cluster, app_id="new", conversions_topic="orders")
        app.import_(file)
    app.feed([], clicks, 0, orders)
    if then == "reset and undo":
        app.command("undo", "summer")

    assert same(app, never)
    assert (app.counts(), app.sales()) == (always.counts(), always.sales())
    for ad, row in summer(app)["ads"].items():
        assert [row[key] - row["excluded"][key] for key in ("impressions", "clicks", "conversions", "revenue")] == [
            *never.counts()[ad],
            *never.sales()[ad],
        ]
    if then in ("reshard", "export"):  # Further hours can still be taken out.
        for each in (app, never):
            each.exclude("summer", iso_time(START), iso_time(START + 3 * HOUR_MS))
        assert same(app, never)
    else:
        app.command("undo", "summer")
        assert same(app, always)
        assert summer(app)["excluded_hours"] == []


def test_a_dry_run_says_what_would_go_and_the_real_one_is_listed_and_shown():
    app, _ = shop(range(18, 24))
    dry = app.exclude("summer", "2026-05-28T10:20", "2026-05-28 12:01", dry_run=True)
    assert dry.lines[0] == "Excluding 28 May 2026 10:00 to 13:00 UTC from the weights and the answers of summer."
    assert dry.lines[1].startswith("That takes out 450 of its 900 impressions and ")
    assert summer(app)["excluded_hours"] == []

    app.exclude("summer", FROM, TO)
    assert summer(app)["excluded_hours"] == [{"from": "2026-05-28T10:00:00+00:00", "to": "2026-05-28T13:00:00+00:00"}]
    assert commands.changes(app.cluster, app.settings, "summer")[-1][1].text == "exclude 28 May 2026 10:00 to 13:00 UTC"
    assert "excluded from summer already" in app.exclude("summer", FROM, TO).lines[0]
    page = Pages(app).follow().get("/campaigns/summer")
    assert "28 May 2026 10:00 to 13:00 UTC, with 450 impressions" in page
    assert "Shaded hours are excluded" in page


@pytest.mark.parametrize("policy", ["adaptive", "thompson", "ucb", "prove"])
def test_everything_can_be_excluded_and_so_can_hours_to_come(memory, policy):
    memory.apply({"summer": {"ads": ["A", "B"], "policy": policy, "timezone": "Asia/Kolkata"}})
    memory.step()
    fresh = memory.recommendation()["weights"]
    memory.feed([impression(n, "AB"[n % 2]) for n in range(400)], [click(n) for n in range(1, 400, 4)])
    assert "until 30 May 2026 00:00 IST" in memory.exclude("summer", "2026-05-29", "2026-05-29").lines[2]
    memory.feed([impression("more", "B")], [click("more"), click(3)])
    assert (memory.recommendation()["weights"], summer(memory)["leader"]) == (fresh, None)
    assert memory.counts() == {"A": (200, 0), "B": (201, 102)}
    page = Pages(memory).follow().get("/campaigns/summer")
    assert "Excluded from the rates" in page
    assert "Fewer than two ads have impressions that can be compared." in page
    assert page.count('<td data-label="Click rate"><b>-</b>') == 2


def test_the_counts_say_that_they_leave_out_a_surplus(memory):
    memory.apply()
    memory.feed([impression(n, "A", visitor=f"v{n}") for n in range(500)])
    assert not any("surplus" in line for line in memory.exclude("summer", "2026-05-28", "now", dry_run=True).lines)
    memory.feed([impression(-n, "B", visitor="bot") for n in range(1, 1000)])
    assert "a heavy visitor's surplus" in memory.exclude("summer", "2026-05-28", "now", dry_run=True).lines[2]


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        ("yesterday", "now", "--from must be a date such as .* It is 'yesterday'"),
        ("0001-01-01", "now", "--from must be in the years 2000 to 2199. It is '0001-01-01'"),
        ("2026-05-28T12:00", "2026-05-28T11:00", "--to is 28 May 2026 11:00 CEST, which is not after --from"),
        ("2026-05-28", "2027-05-28", "at most 14 days from now"),
        ("2026-03-29T02:30", "now", "does not exist in Europe/Berlin"),
        ("2026-05-01", "now", "The earliest hour that can be excluded from summer starts at 14 May 2026 00:00 CEST"),
    ],
)
def test_what_cannot_be_done_is_refused(memory, start, end, message):
    memory.apply({"summer": {"ads": ["A", "B"], "timezone": "Europe/Berlin"}})
    memory.feed([impression(n, timestamp=T0 - n // 10 * DAY_MS) for n in range(300)])
    with pytest.raises(AdbanditError, match=message):
        memory.exclude("summer", start, end)
    assert summer(memory)["excluded_hours"] == []


def test_on_kafka_from_the_command_line(app):
    app.apply()
    now_ms = app.clock.now_ms()
    shown = [impression(n, "AB"[n % 2], timestamp=now_ms - 5 * HOUR_MS * (n < 400)) for n in range(800)]
    clicks = [click(n, timestamp=now_ms - 5 * HOUR_MS) for n in range(1, 400, 2)]
    app.send(shown, [*clicks, *(click(n, timestamp=now_ms) for n in range(400, 800, 8))])
    app.start()
    wait_for(lambda: (app.recommendation() or {}).get("clicks") == 250)
    times = ("--from", iso_time(now_ms - 5 * HOUR_MS), "--to", iso_time(now_ms - 4 * HOUR_MS))
    assert "400 of its 800 impressions and 200 clicks" in " ".join(app.run("exclude", "summer", *times).stdout.split())
    wait_for(lambda: app.recommendation()["weights"]["A"] > 0.99)
    assert "A is the winner" in app.run("status", "summer").stdout
