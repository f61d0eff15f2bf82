from dataclasses import replace

import numpy as np
import pytest

from policies.counts.zone import HOUR_MS
from policies.inference.cells import Cells
from policies.inference.hazards.silences import Silences
from tests.support.seeds import seeds
from tests.worlds import weeks
from tests.worlds.exact import down, exact_history

MINUTE_MS = 60_000


def found(reported, hours, **options):
    """Each silence's ad, and its start and end in hours."""
    timeline = exact_history(reported, hours, **options).timeline(slice(None))
    return [
        (each.ad, hour_of(each.start_ms), each.end_ms and hour_of(each.end_ms)) for each in Silences.of(timeline).found
    ]


def hour_of(time_ms):
    return (time_ms - weeks.MONDAY_MS) / HOUR_MS


def test_cells_divide_the_periods_exactly_and_none_is_longer_than_an_hour():
    timeline = exact_history(down(0, 50, 56), 500).timeline(slice(None))
    cells = Cells.of(timeline)
    assert (cells.by_period(cells.shown, len(timeline.clicks)) == timeline.impressions).all()
    assert (cells.by_period(cells.clicks, len(timeline.clicks)) == timeline.clicks).all()
    lengths_ms = cells.ends_ms - cells.starts_ms
    assert lengths_ms[1:].max() == HOUR_MS < np.diff(timeline.calendar.starts_ms).max()
    assert lengths_ms[-1] < MINUTE_MS


@pytest.mark.parametrize("hours", [60, 1500])
def test_an_outage_is_found_however_far_its_periods_have_merged(hours):
    [silence] = Silences.of(exact_history(down(1, 50, 53), hours).timeline(slice(None))).found
    assert (silence.ad, hour_of(silence.start_ms), hour_of(silence.end_ms)) == (1, 50, pytest.approx(53, abs=0.25))
    assert (silence.impressions, silence.clicks_due) == (12_000, pytest.approx(240, rel=0.02))


def test_an_ad_is_given_by_its_column():
    timeline = exact_history(down(2, 50, 53), 60).timeline(np.array([1, 2]))
    assert [silence.ad for silence in Silences.of(timeline).found] == [1]


def test_a_silence_is_seen_within_its_first_hour():
    assert found(down(0, 50.25, 99), 50.75) == [(0, pytest.approx(50.25, abs=0.15), None)]


@pytest.mark.parametrize(("share", "is_silent"), [(0, True), (0.1, True), (0.25, False)])
def test_a_trickle_is_a_silence_even_once_it_has_lasted_most_of_the_ads_life(share, is_silent):
    assert found(down(0, 24, 999, share), 240) == ([(0, 24, None)] if is_silent else [])


def test_every_outage_of_every_ad_is_found():
    def reported(hour):
        return down(0, 20, 23)(hour) * down(1, 22, 30)(hour) * down(0, 200, 203)(hour) * down(0, 400, 403)(hour)

    assert [each[:2] for each in found(reported, 500)] == [(0, 20), (1, 22), (0, 200), (0, 400)]


@pytest.mark.parametrize("end", [56, 999])
@pytest.mark.parametrize("share", [0, 0.1])
def test_what_all_ads_share_is_no_ads_silence(end, share):
    assert found(down(slice(None), 50, end, share), 70) == []


def test_an_ad_that_does_not_come_back_with_the_others_is_silent():
    assert found(lambda hour: down(slice(None), 50, 66)(hour) * down(0, 50, 999)(hour), 70) == [(0, 50, None)]


def test_nights_without_clicks_are_a_pattern_and_a_dead_link_after_them_is_not():
    def nights(hour):
        return down(0, 2, 8)(hour % 24)

    assert found(nights, 24 * 9 + 6) == []
    assert found(lambda hour: nights(hour) * down(0, 24 * 9 + 12, 999)(hour), 24 * 11) == [(0, 24 * 9 + 12, None)]


def test_clicks_that_are_on_their_way_are_not_missing():
    assert found(lambda _: np.ones(3), 30, delays_ms=(2000, 2000, 50 * MINUTE_MS)) == []


def test_a_burst_of_clicks_makes_no_silence_of_the_rest():
    assert found(down(0, 2, 4, share=30), 48) == []


def test_an_ad_that_was_never_clicked_is_named_apart_and_keeps_its_record():
    silences = Silences.of(exact_history(down(0, 0, 999), 48).timeline(slice(None)))
    assert (silences.found, silences.void, [each.ad for each in silences.never_clicked]) == ([], (), [0])


def test_a_launch_without_any_ads_clicks_is_no_ads_silence():
    assert found(down(slice(None), 0, 8), 24) == []


def test_two_ads_that_stop_together_do_not_excuse_each_other():
    assert [ad for ad, _, end in found(down([0, 1], 50, 999), 50.75) if end is None] == [0, 1]


@pytest.mark.statistical
@pytest.mark.parametrize("name", weeks.HEALTHY)
def test_healthy_campaigns_have_no_running_silence(name):
    world = replace(weeks.HEALTHY[name], days=weeks.HEALTHY[name].days / 3)
    assert not any(weeks.silences_seen(world, "adaptive", each)[0] for each in seeds(3))
