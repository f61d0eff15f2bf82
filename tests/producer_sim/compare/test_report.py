"""The page and the printout: both answers, what stands beside them, and the charts."""

import json
import re
from html import unescape

import pandas as pd
import pytest
from typer.testing import CliRunner

from policies.counts.zone import HOUR_MS
from producer_sim.cli import app
from producer_sim.compare.reading.dataset import read_dataset
from producer_sim.compare.reading.dates import NO_HOUR, hours_of
from tests.support.data import CASES, save
from tests.support.pages import chromium

HEADER = "day,ad,impressions,clicks,conversions,revenue\n"
# Each ad's clicks and orders on a day.
BAIT_EARNS_LEAST = {"Bait": (500, 5), "Plain": (200, 40), "Dull": (100, 15)}
DIFFER = "Clicks and revenue give different answers: Bait is the winner by clicks, but Plain is the winner by revenue."
QUICK = ["--policies", "ucb", "--runs", "1"]


def days_of(ads, opening=""):
    return "".join(
        f"{opening}2026-03-0{day},{ad},10000,{clicks},{orders},{orders * (30 + day)}.50\n"
        for day in range(1, 8)
        for ad, (clicks, orders) in ads.items()
    )


def run(file, *flags):
    result = CliRunner().invoke(app, ["compare", str(file), *QUICK, *map(str, flags)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def shown(tmp_path, file, *flags):
    """The printout and the page."""
    text = run(file, "--report", tmp_path / "report.html", *flags)
    return text, unescape((tmp_path / "report.html").read_text("utf-8"))


def first_card(html):
    return re.search(r'<section class="card answer.*?</section>', html, re.DOTALL)[0]


def test_a_file_with_revenue_gets_both_answers_and_is_told_that_they_differ(tmp_path):
    file = save(tmp_path, HEADER + days_of(BAIT_EARNS_LEAST))
    text, html = shown(tmp_path, file)
    for place in (text, first_card(html)):
        assert f"{DIFFER} No ad earns less per impression than Bait." in place
        assert "Took 'revenue' for the revenue" in place
    both, by_clicks, by_revenue = (
        json.loads(run(file, "--json", *flags))
        for flags in ([], ["--value-column", "none"], ["--value-column", "revenue"])
    )
    assert (both["winner"], both["by_revenue"]["winner"]) == ("Bait", "Plain")
    assert both["verdict"].startswith(DIFFER)
    assert both["by_revenue"] == by_revenue
    assert {key for key in both if both[key] != by_clicks.get(key)} == {
        "notes",
        "verdict",
        "by_revenue",
        "disagreement",
    }


@pytest.mark.parametrize(
    ("ads", "said"),
    [
        ({"A": (500, 60), "B": (200, 10)}, None),
        ({"A": (300, 20), "B": (300, 20)}, None),
        ({"A": (500, 21), "B": (200, 20)}, "A is the winner by clicks, but only leads by revenue."),
    ],
)
def test_answers_differ_only_in_their_leader_or_in_whether_it_won(tmp_path, ads, said):
    disagreement = json.loads(run(save(tmp_path, HEADER + days_of(ads)), "--json"))["disagreement"]
    assert (disagreement and disagreement.split(": ")[1]) == said


def test_revenue_that_cannot_be_read_leaves_the_answer_by_clicks(tmp_path):
    text, html = shown(tmp_path, save(tmp_path, "ad,impressions,clicks,revenue\nA,9000,900,$50\nB,9000,90,€70\n"))
    for place in (text, first_card(html)):
        assert "A is the winner" in place
        assert "by clicks alone, because 'revenue' could not be read as revenue" in place


def test_several_tests_open_with_a_list_and_one_that_is_picked_is_named(tmp_path):
    alike = {"A": (500, 60), "B": (200, 10)}
    file = save(tmp_path, f"test,{HEADER}{days_of(BAIT_EARNS_LEAST, 'Spring,')}{days_of(alike, 'Autumn,')}")
    _, html = shown(tmp_path, file)
    links = dict(re.findall(r'<a href="#(.*?)"><bdi>(.*?)</bdi>', first_card(html)))
    assert sorted(links.values()) == ["Autumn", "Spring"]
    assert all(f'id="{anchor}"><h2><bdi>{name}<' in html for anchor, name in links.items())
    assert "In 1, clicks and revenue give different answers." in first_card(html)
    ids = re.findall(r' id="(.*?)"', html)
    assert len(ids) == len(set(ids))

    text, html = shown(tmp_path, file, "--test", "Autumn")
    assert ("Test: Autumn" in text, "<title>Autumn" in html, "<h1><bdi>Autumn" in html) == (True, True, True)
    assert "Spring" not in text + html


def test_skipped_rows_and_ads_left_out_stand_beside_the_answer_and_are_not_played(tmp_path):
    file = save(tmp_path, "ad,impressions,clicks\nA,90000,2700\nB,90000,1800\nDraft,12,2\nTotal,180012,4502\n")
    text, html = shown(tmp_path, file)
    printed = re.search(r"A is the winner.*\n\nWhat could change the answer:\n((?:  - .*\n)+)", text)[1]
    listed = re.search(r"<ul>.*?</ul>", first_card(html))[0]
    for place in (printed, listed):
        assert "Skipped the totals on line 5." in place
        assert "too few impressions: Draft." in place
    assert list(json.loads(run(file, "--json"))["policies"]["ucb"]["shown"]) == ["A", "B"]


@pytest.mark.parametrize("flags", [["--value-column", "none"], ["--value-column", "revenue"]])
def test_a_segment_that_is_nearly_the_whole_file_has_the_intervals_of_the_ads(tmp_path, flags):
    rare = "tv,2026-03-01,Bait,1,0,0,0\ntv,2026-03-01,Plain,1,0,0,0\n"
    _, html = shown(tmp_path, save(tmp_path, f"device,{HEADER}{days_of(BAIT_EARNS_LEAST, 'pc,')}{rare}"), *flags)
    ends = [tuple(map(float, pair)) for pair in re.findall(r"<small>([\d.]+)%? to ([\d.]+)%?<", html)]
    for of_ad, in_segment in zip(ends[:3], ends[3:6], strict=True):
        assert in_segment == pytest.approx(of_ad, rel=0.02)


def test_the_counts_over_time_are_those_of_the_file(tmp_path):
    file = save(tmp_path, HEADER + days_of(BAIT_EARNS_LEAST))
    [test] = read_dataset(file, {"value": ["revenue"]}).tests.values()
    rows = test.hourly.rows
    is_wanted = (rows.times == pd.Timestamp("2026-03-02").value // 10**6) & (rows.ads == test.ads.index("Plain"))
    assert rows.counts[is_wanted].tolist() == [[10_000, 200, 40, 1280, 500_000]]
    _, html = shown(tmp_path, file)
    titles = re.findall("<figcaption>(.*?)<", html)
    assert {"Click rate, each day", "Revenue per 1,000, each day"} < set(titles)
    assert len(titles) == len(set(titles))


@pytest.mark.parametrize(
    "time", ["2026-03-01", "Mar 1, 2026", "2026-03-01T01:30+01:00", "20260301", "1772323200", "1772323200000"]
)
def test_dates_are_put_on_the_calendar(time):
    hours = hours_of(pd.Series([time, ""], dtype="category"))
    assert hours.tolist() == [1_772_323_200_000 // HOUR_MS, NO_HOUR]


@pytest.mark.parametrize("times", [("Mon", "Tue"), ("14:30", "15:30"), ("1", "2"), ("Mar 1", "Mar 2")])
def test_times_that_are_no_dates_get_no_charts(tmp_path, times):
    rows = [f"{time},{ad},9000,{clicks}\n" for time in times for ad, clicks in (("A", 900), ("B", 90))]
    _, html = shown(tmp_path, save(tmp_path, "day,ad,impressions,clicks\n" + "".join(rows)))
    assert ("A is the winner" in html, "<figure" in html) == (True, False)


@pytest.mark.parametrize(
    ("contents", "columns"),
    [
        ("A,B\n" + "0.1,0.2\n" * 20, ["Ad", "Click rate", "95% interval"]),
        (
            "ad,impressions,revenue\nA,900,50\nB,900,30\n",
            ["Ad", "Revenue per 1,000", "95% interval", "Impressions", "Revenue"],
        ),
    ],
)
def test_counts_that_the_file_lacks_are_not_shown_as_zero(tmp_path, contents, columns):
    flags = ["--value-column", "revenue"] if "revenue" in contents else []
    _, html = shown(tmp_path, save(tmp_path, contents), *flags)
    assert re.findall('<th scope="col".*?>(.*?)<', re.search("<thead.*?</thead>", html, re.DOTALL)[0]) == columns
    assert "<h2>No winner can be named.</h2>" in first_card(html)


@pytest.mark.heavy
def test_long_names_stay_whole_and_nothing_is_cut_off_on_a_phone_or_on_paper(tmp_path):
    ads = {f"2026_Q1_US_Prospecting_{name}_SpringSale_Video15s": own for name, own in BAIT_EARNS_LEAST.items()}
    shown(tmp_path, save(tmp_path, HEADER + days_of(ads)))
    run(CASES / "two-tests.csv", "--report", tmp_path / "tests.html")
    cut_off = "boxes => boxes.filter(box => box.scrollWidth > box.clientWidth + 1).length"
    with chromium() as browser:
        page = browser.new_page()
        for name in ("tests.html", "report.html"):
            page.goto((tmp_path / name).as_uri())
            for media, width in (("screen", 390), ("print", 680)):
                page.set_viewport_size({"width": width, "height": 800})
                page.emulate_media(media=media)
                assert page.locator("html, section > .scroll").evaluate_all(cut_off) == 0
                assert page.locator(".ads [scope=row]").first.bounding_box()["width"] > 110
        for place in (".ads", ".legend"):
            assert set(page.locator(f"{place} bdi").all_inner_texts()) == set(ads)
