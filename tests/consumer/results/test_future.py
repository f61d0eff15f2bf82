"""What an open verdict says of a campaign that must end, or that has."""

from datetime import UTC, datetime

import numpy as np
import pytest

from policies.answers.wording import verdict_in_words
from policies.counts.zone import HOUR_MS
from tests.worlds.dirty import Site
from tests.worlds.weeks import MONDAY_MS


def after_hours(hours):
    return datetime.fromtimestamp((MONDAY_MS + hours * HOUR_MS) / 1000, UTC).isoformat()


def played(hours=10, clicks=(115, 100), **spec):
    """2,000 impressions of each ad, in ten equal parts."""
    site = Site(0, ads=["A", "B"], policy="uniform", **spec)
    ads, turns = np.arange(400) % 2, np.arange(400) // 2
    for part in range(10):
        due = np.array(clicks) * (part + 1) // 10 - np.array(clicks) * part // 10
        site.count(hours / 10, ads, turns < due[ads])
    return site


def finding_of(site):
    result = site.result()
    assert result.answers_fault is None
    return result.answers.finding


CLOSE = (128, 100)


@pytest.mark.parametrize(
    ("given", "obstacle", "said"),
    [
        ({}, None, "more impressions would settle it"),
        ({"ends": after_hours(200)}, None, "more impressions would settle it"),
        ({"ends": after_hours(12)}, "end", "will probably end before this is settled"),
        ({"limits": {"B": {"max_impressions": 2500}}}, "caps", "caps probably leave too few"),
        ({"limits": {"B": {"max_impressions": 250_000}}}, None, "more impressions would settle it"),
        ({"ends": after_hours(200), "limits": {"A": {"max_daily_impressions": 100}}}, "caps", "caps probably"),
        ({"hours": 24 * 200}, "pace", "would take months"),
        ({"clicks": (103, 100)}, "size", "many times the impressions so far"),
    ],
)
def test_impressions_are_asked_for_only_if_they_can_come(given, obstacle, said):
    finding = finding_of(played(**{"clicks": CLOSE} | given))
    assert (finding.verdict, finding.leader, finding.out_of_reach) == ("open", "A", obstacle)
    assert said in verdict_in_words(finding)
    assert (finding.impressions_needed is None) == (finding.impressions_needed_with_prove is None) == bool(obstacle)


@pytest.mark.parametrize("clicks", [CLOSE, (1, 0), (0, 0)])
@pytest.mark.parametrize("end_hour", [10, 100], ids=["at its last event", "long after it"])
def test_an_ended_campaign_is_told_to_wait_for_nothing(end_hour, clicks):
    site = played(clicks=clicks, ends=after_hours(end_hour))
    site.now_ms = MONDAY_MS + (end_hour + 1) * HOUR_MS
    finding = finding_of(site)
    assert (finding.more_to_come, finding.impressions_needed) == (False, None)
    assert (finding.chance_best is not None) == any(clicks)
    said = verdict_in_words(finding)
    assert "There is no clear winner." in said
    assert not [word for word in ("yet", "settle", "more impressions", "whole week") if word in said]


@pytest.mark.parametrize("hours", [1 / 3600, 1 / 60, 1 / 3])
@pytest.mark.parametrize("clicks", [(9, 2), (40, 5), CLOSE])
def test_a_test_of_seconds_or_minutes_has_a_leader_and_its_chance(hours, clicks):
    finding = finding_of(played(hours, clicks))
    assert finding.leader == "A"
    assert finding.chance_best > 0.7
