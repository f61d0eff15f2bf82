"""`status --by`, `report --by` and `report --all`."""

import csv
import io
import json
import weakref
from collections import Counter
from dataclasses import replace
from datetime import datetime
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from adbandit._errors import AdbanditError
from consumer.admin.status import every_case
from consumer.cli.main import app
from consumer.journal.hashing import shard_of
from policies.counts.zone import DAY_MS, HOUR_MS
from tests.support.rigs import T0, MemoryApp, click, conversion, impression

NAMES = ["summer", "winter", "=spring", "autumn", "gone"]


@pytest.fixture
def run(monkeypatch):
    def run(memory, *words):
        monkeypatch.setattr("consumer.cli.flags.connect", lambda connection: memory.cluster)
        done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    return run


@pytest.fixture
def several():
    """On three shards, with an impression for each campaign today and two yesterday. One is pruned."""
    memory = MemoryApp(shards=3)
    assert len({shard_of(name, 3) for name in NAMES[:-1]}) > 1
    memory.apply({name: {"ads": ["A"]} for name in NAMES})
    memory.feed([impression(n, "A", name, timestamp=T0 - DAY_MS * bool(n)) for name in NAMES for n in range(3)])
    memory.apply({name: {"ads": ["A"]} for name in NAMES[:-1]}, prune=True)
    memory.step()
    return memory


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def in_ms(text):
    return int(datetime.fromisoformat(text).timestamp() * 1000)


@pytest.mark.parametrize(
    ("zone", "day", "offset", "length", "second_to_fourth"),
    [
        ("Europe/Berlin", "2025-10-26", "+02:00", 25, ["01:00:00+02:00", "02:00:00+02:00", "02:00:00+01:00"]),
        ("Europe/Berlin", "2026-03-29", "+01:00", 23, ["01:00:00+01:00", "03:00:00+02:00", "04:00:00+02:00"]),
        ("Asia/Kolkata", "2026-05-20", "+05:30", 24, ["01:00:00+05:30", "02:00:00+05:30", "03:00:00+05:30"]),
    ],
)
def test_hours_follow_the_zones_clocks(memory, run, zone, day, offset, length, second_to_fourth):
    memory.apply({"summer": {"ads": ["A"], "timezone": zone}})
    midnight = in_ms(f"{day}T00:00{offset}")
    memory.feed([impression(n, timestamp=midnight + n * HOUR_MS // 4) for n in range(-4, 4 * length + 4)])
    sheet = rows(run(memory, "report", "summer", "--csv", "-", "--by", "hour", "--from", day, "--to", day))
    assert [row["impressions"] for row in sheet] == ["4"] * length
    assert [row["hour"] for row in sheet[1:4]] == [f"{day}T{hour}" for hour in second_to_fourth]
    assert [in_ms(row["hour_utc"]) for row in sheet] == [midnight + n * HOUR_MS for n in range(length)]

    days = json.loads(run(memory, "status", "summer", "--by", "day", "--json"))["campaigns"]["summer"]["by_day"]
    assert [row["impressions"] for row in days] == [4, 4 * length, 4]
    labels = [line[:17] for line in run(memory, "status", "summer", "--by", "hour").splitlines() if "100%" in line]
    assert len(set(labels)) == 24


def test_status_has_each_ads_share_and_the_rate_of_the_reward(run):
    memory = MemoryApp(conversions_topic="conversions")
    memory.apply({"summer": {"ads": ["A", "B"], "reward": "revenue"}})
    shown = [impression(n, "AAAB"[n % 4], timestamp=T0) for n in range(8)]
    shown.append(impression("old", timestamp=T0 - 14 * DAY_MS))
    memory.feed(shown, [click(3)], conversions=[conversion(3, "a", "5")])
    hours = json.loads(run(memory, "status", "summer", "--by", "hour", "--json"))["campaigns"]["summer"]["by_hour"]
    assert [(row["hour"], row["ad"], row["share"], row["reward_rate"]) for row in hours] == [
        ("2026-05-14T20:00:00+00:00", "A", 1, 0),
        ("2026-05-28T20:00:00+00:00", "A", 0.75, 0),
        ("2026-05-28T20:00:00+00:00", "B", 0.25, 2.5),
    ]
    assert [" ".join(line.split()) for line in run(memory, "status", "summer", "--by", "hour").splitlines()[-3:]] == [
        "14 May 20:00 UTC 1 100% 0.00 -",
        "...",
        "28 May 20:00 UTC 8 75% 0.00 25% 2,500.00",
    ]


def test_ads_that_do_not_fit_go_on_in_another_table(memory, run, monkeypatch):
    monkeypatch.setattr("consumer.cli.terminal.out._width", 80)
    ads = [f"A banner with a long name, number {n}" for n in range(10)]
    memory.apply({"summer": {"ads": ads}})
    memory.feed([impression(n, ad, timestamp=T0) for n, ad in enumerate(ads)])
    lines = run(memory, "status", "summer", "--by", "hour").splitlines()
    assert [line.count("10% 0.00%") for line in lines if line.startswith("28 May 20:00 UTC")] == [3, 3, 3, 1]


def test_a_campaign_without_traffic_has_no_hours(memory, run):
    memory.apply()
    assert "No impression is known by hour." in run(memory, "status", "summer", "--by", "hour")
    assert rows(run(memory, "report", "--all", "--by", "hour", "--csv", "-")) == []


def test_counts_without_an_hour_keep_their_rows(memory, run, monkeypatch):
    monkeypatch.setattr("policies.counts.parts.days.MOST_HOUR_ROWS", 1)
    memory.apply()
    memory.feed([impression(n, timestamp=T0 - days * DAY_MS) for n, days in enumerate([500, 30, 30, *[0] * 8])])
    sheet = rows(run(memory, "report", "summer", "--by", "hour", "--csv", "-"))
    assert [(row["day"], row["hour"], row["impressions"]) for row in sheet] == [
        ("undated", "", "1"),
        ("2026-04-28", "", "2"),
        ("2026-05-28", "2026-05-28T20:00:00+00:00", "8"),
    ]
    assert "3 impressions of the total cannot be given an hour" in run(memory, "status", "summer", "--by", "hour")


def test_the_reports_page_goes_by_hour_when_asked(memory, run):
    memory.apply()
    memory.feed([impression(n, timestamp=T0 - n * DAY_MS) for n in range(10)])
    assert "<h3>By day" in run(memory, "report", "summer", "--html", "-")
    assert "<h3>By hour" in run(memory, "report", "summer", "--html", "-", "--by", "hour")


@pytest.mark.parametrize(
    ("flags", "impressions"), [([], 3), (["--by", "hour", "--from", "2026-05-28"], 1), (["--to", "2026-05-27"], 2)]
)
def test_all_has_the_rows_of_every_served_campaign(several, run, flags, impressions):
    sheet, totals = rows(run(several, "report", "--all", "--csv", "-", *flags)), Counter()
    for row in sheet:
        totals[row["campaign"]] += int(row["impressions"])
    assert totals == dict.fromkeys(["summer", "winter", "'=spring", "autumn"], impressions)
    alone = rows(run(several, "report", "winter", "--csv", "-", *flags))
    assert [row for row in sheet if row.pop("campaign") == "winter"] == alone


def test_all_holds_one_shard_at_a_time(several, run, monkeypatch):
    read_shards, read, held = every_case.read_shards, [], []

    def watched(*arguments):
        shards = read_shards(*arguments)
        read.extend(map(weakref.ref, shards))
        held.append(sum(each() is not None for each in read))
        return shards

    monkeypatch.setattr(every_case, "read_shards", watched)
    run(several, "report", "--all", "--csv", "-")
    assert held == [1, 1, 1]


def test_all_writes_nothing_if_a_shard_cannot_be_read(several, run, tmp_path):
    journal = several.cluster.topics["adbandit.journal"]
    several.cluster.topics[journal.name] = replace(journal, leaderless=frozenset({2}))
    with pytest.raises(AdbanditError, match="shard 2 cannot be read"):
        run(several, "report", "--all", "--csv", tmp_path / "all.csv")
    assert not list(tmp_path.iterdir())


def test_all_refuses_an_import_that_was_cut_short(several, run):
    file, new = several.export(), MemoryApp(several.cluster, app_id="new")
    with patch("consumer.admin.backup.import_.append_commands", side_effect=SystemExit), pytest.raises(SystemExit):
        new.import_(file)
    with pytest.raises(AdbanditError, match="An import is incomplete"):
        run(new, "report", "--all", "--csv", "-", "--app-id", "new")


@pytest.mark.parametrize(
    ("words", "refusal"),
    [
        ("report", "either a campaign, or --all"),
        ("report summer --all --csv -", "either a campaign, or --all"),
        ("report --all", "--all needs --csv"),
        ("report --all --csv - --html page.html", "--html is for one campaign"),
        ("report summer --by week", "'week' is not one of"),
        ("status --by hour", "--by needs a campaign"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(words, refusal):
    done = CliRunner().invoke(app, words.split())
    assert (done.exit_code, refusal in done.output) == (2, True)


def test_an_hour_that_the_clocks_cut_in_half_is_named_by_its_real_start(run, memory):
    memory.apply({"summer": {"ads": ["A"], "timezone": "Australia/Lord_Howe"}})
    memory.feed([impression(1, timestamp=in_ms("2025-10-05T02:40+11:00"))])
    assert "05 Oct 02:30 +11" in run(memory, "status", "summer", "--by", "hour")
