"""The steps that a campaign's charts take, and what is drawn where."""

import re
from datetime import date, datetime

import numpy as np
import pytest

from consumer.pages.campaign import CampaignView
from consumer.pages.charts.time_axis import time_labels
from consumer.pages.span import Span
from consumer.pages.steps import MINUTE_MS, Step
from consumer.results.sections.breakdown import By
from policies.counts.zone import DAY_MS, HOUR_MS, Zone
from tests.support.pages import Pages
from tests.support.rigs import T0, MemoryApp, click, conversion, impression

THIS_HOUR = T0 // HOUR_MS * HOUR_MS


def subject_of(app):
    return Pages(app).follow().site.follower.subject("summer")


def ran_for(app, length_ms):
    """Until T0, with two ads in turn."""
    app.apply()
    times = np.linspace(T0 - length_ms, T0, 2000).astype(int).tolist()
    app.feed([impression(n, "AB"[n % 2], timestamp=at) for n, at in enumerate(times)])
    return subject_of(app)


def headings(view):
    return [panel.heading for panel in view.panels.shown]


def pixels(svg, kind, attribute):
    return [float(each) for each in re.findall(rf'class="{kind}"[^>]*? {attribute}="([^"]*)"', svg)]


@pytest.mark.parametrize(
    ("length_ms", "by", "expected"),
    [
        (5 * MINUTE_MS, None, ["Every 30 seconds"]),
        (5 * MINUTE_MS, By.DAY, ["By day"]),
        (2 * HOUR_MS, By.HOUR, ["Every 4 minutes"]),
        (5 * HOUR_MS, None, ["By hour"]),
        (3 * DAY_MS, None, ["By hour"]),
        (10 * DAY_MS, By.HOUR, ["By hour"]),
        (42 * DAY_MS, None, ["The latest 48 hours", "By day"]),
        (42 * DAY_MS, By.HOUR, ["The latest 14 days, by hour"]),
    ],
)
def test_the_step_suits_the_campaigns_age(memory, length_ms, by, expected):
    view = CampaignView(ran_for(memory, length_ms), Span(), by)
    assert headings(view) == expected
    for panel in view.panels.shown:
        assert (panel.trend.impressions.sum() == 2000) == panel.is_whole
        assert any("so far" in plot.title for plot in view.plots(panel)) <= panel.is_whole


def test_a_short_range_of_a_long_campaign_goes_by_hour(memory):
    view = CampaignView(ran_for(memory, 42 * DAY_MS), Span(date(2026, 5, 1), date(2026, 5, 2)))
    [panel] = view.panels.shown
    assert (panel.heading, len(panel.trend.starts_ms)) == ("By hour", 48)
    assert panel.trend.impressions.sum() == view.total.impressions


def test_minutes_from_outside_the_range_are_not_charted(memory):
    memory.apply()
    memory.feed([impression(0, timestamp=T0), impression(1, timestamp=T0 - DAY_MS)])
    [panel] = CampaignView(subject_of(memory), Span(date(2026, 5, 28))).panels.shown
    assert panel.trend.impressions.sum() == 1


def test_minutes_are_equally_long_and_have_their_revenue():
    app = MemoryApp(conversions_topic="conversions")
    app.apply({"summer": {"ads": ["A", "B"], "reward": "revenue"}})
    times = (THIS_HOUR - 64 * MINUTE_MS + 10_000 * np.arange(384)).tolist()
    app.feed(
        [impression(n, "B", timestamp=at) for n, at in enumerate(times)],
        [click(200, timestamp=times[200])],
        conversions=[conversion(200, "a", "9.5", timestamp=times[200])],
    )
    view = CampaignView(subject_of(app), Span())
    trend = view.panels.shown[0].trend
    assert set(trend.impressions[1:-1].ravel()) == {12}
    [(start_ms, revenue)] = [
        (row.start_ms, row.total.revenue) for row in trend.rows(view.campaign.reward) if row.total.clicks
    ]
    assert (start_ms, revenue) == (times[200] // 120_000 * 120_000, 9.5)


def test_a_collapse_today_shows_without_asking_even_for_a_new_ad_among_many(memory):
    old = [f"old{n}" for n in range(7)]
    memory.apply({"summer": {"ads": [*old, "B"]}})
    hours = [THIS_HOUR - back * HOUR_MS for back in (3, 2, 1)]
    shown = [impression(f"{ad}-{n}", ad, timestamp=T0 - 20 * DAY_MS) for ad in old for n in range(200)]
    shown += [impression(f"{at}-{n}", "B", timestamp=at) for at in hours for n in range(40)]
    clicks = [click(f"{at}-{n}", timestamp=at) for at in hours[:2] for n in range(4)]
    memory.feed(shown, clicks + [click(f"old0-{n}", timestamp=T0 - 20 * DAY_MS) for n in range(100)])
    view = CampaignView(subject_of(memory), Span())
    _, rates = view.plots(view.panels.shown[0])
    assert [y for _, y in rates.lines()[view.lines["B"]]] == [0.1, 0.1, 0]
    assert "<title>28 May 2026, 19:00 UTC\nT: 0%</title>" in view.html(T0)


def test_a_rate_so_far_spans_the_hours_that_an_ad_sat_out_and_ends_with_its_last(memory):
    memory.apply()
    memory.feed([impression(n, ad, timestamp=T0 - (5 - n) * HOUR_MS) for n, ad in enumerate("ABAABA")])
    view = CampaignView(subject_of(memory), Span())
    so_far = view.panels.shown[0].trend.rates(view.campaign.reward, so_far=True)
    assert np.isnan(so_far[:, view.lines["B"]]).tolist() == [True, False, False, False, False, True]


def test_a_change_and_a_band_stand_at_their_time(memory):
    view = CampaignView(ran_for(memory, 5 * HOUR_MS), Span())
    view.shaded = [(0, 1), (THIS_HOUR - 2 * HOUR_MS, THIS_HOUR - HOUR_MS), (THIS_HOUR, THIS_HOUR + DAY_MS)]
    charts = [plot.svg() for plot in view.plots(view.panels.shown[0])]
    assert len(charts) == 4
    for svg in charts:
        hours, [width, *_] = pixels(svg, "step", "x"), pixels(svg, "step", "width")
        assert pixels(svg, "band", "x") == [hours[-3], hours[-1]]
        assert pixels(svg, "band", "width") == pytest.approx([width, width], abs=0.2)
        assert pixels(svg, "mark", "x1") == pytest.approx([hours[-1] + width * (T0 - THIS_HOUR) / HOUR_MS], abs=0.2)


def test_an_hours_band_can_be_seen_among_many_days(memory):
    view = CampaignView(ran_for(memory, 300 * DAY_MS), Span())
    view.shaded = [(T0 - 9 * DAY_MS, T0 - 9 * DAY_MS + HOUR_MS)]
    assert pixels(view.html(T0), "band", "width") == [2] * 4


def test_what_is_kept_only_by_day_is_owned_up_to(memory, monkeypatch):
    monkeypatch.setattr("policies.counts.parts.days.MOST_HOUR_ROWS", 10)
    subject = ran_for(memory, 42 * DAY_MS)
    lost = 2000 - subject.case.history.days.hourly().counts[:, 0].sum()
    assert f"leave out {lost:,} impressions known only by day" in CampaignView(subject, Span(), By.HOUR).html(T0)
    assert headings(CampaignView(subject, Span(date(2026, 5, 1), date(2026, 5, 1)), By.HOUR)) == ["By day"]


@pytest.mark.parametrize(
    ("zone", "start", "hours", "expected"),
    [
        ("Asia/Kolkata", "2026-05-28T22:00+05:30", 3, ["22:00", "22:30", "23:00", "23:30", "29 May", "00:30", "01:00"]),
        (
            "Asia/Kathmandu",
            "2026-05-28T05:00+05:45",
            20,
            ["06:00", "09:00", "12:00", "15:00", "18:00", "21:00", "29 May"],
        ),
        ("Europe/Berlin", "2025-10-26T00:00+02:00", 5, ["26 Oct", "01:00", "02:00", "02:00", "03:00", "04:00"]),
    ],
)
def test_the_axis_has_round_times_of_the_zone(zone, start, hours, expected):
    start_ms = int(datetime.fromisoformat(start).timestamp() * 1000)
    assert list(time_labels(start_ms, start_ms + hours * HOUR_MS, Step(HOUR_MS, Zone(zone))).values()) == expected
