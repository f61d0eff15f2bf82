"""The answers leave out void times, such as the hours in which an ad's clicks had stopped."""

from dataclasses import replace

import numpy as np
import pytest

from policies.answers.answer import answer
from policies.answers.finding import SilentHours
from policies.answers.wording import verdict_in_words
from policies.counts.calendar import FOREVER, Void, with_void
from policies.counts.zone import DAY_MS, HOUR_MS
from policies.inference import strata
from policies.inference.strata import Span, stratified
from tests.support.seeds import seed, seeds
from tests.worlds import weeks
from tests.worlds.exact import down, exact_history


def at(hour):
    return weeks.MONDAY_MS + round(hour * HOUR_MS)


def timeline_of(reported, hours):
    return exact_history(reported, hours).timeline(slice(None))


def answers_of(timeline, span=None):
    return answer("ABC", timeline, np.ones(3, np.bool_), None, {}, span=span)


def healthy(_):
    return np.ones(3)


@pytest.mark.parametrize(("ad", "lost"), [(None, [1, 1, 1]), (1, [0, 1, 0])])
@pytest.mark.parametrize(("hours", "start", "end", "steps"), [(100, 10.5, 12, 8), (1, 0.25, 0.26, 1)])
def test_the_strata_lose_every_hour_or_period_that_reaches_into_a_void(ad, lost, hours, start, end, steps):
    timeline = timeline_of(healthy, hours)
    whole, less = stratified(timeline), stratified(with_void(timeline, [Void(at(start), at(end), ad)]))
    assert (whole.timeline.impressions - less.timeline.impressions).sum(axis=0).tolist() == [
        1000 * steps * each for each in lost
    ]
    assert less.timeline.clicks == pytest.approx(less.timeline.impressions * [0.03, 0.02, 0.02])
    assert (less.traffic == whole.traffic).all()


def test_a_void_names_its_ad_by_its_place_in_the_history():
    timeline = with_void(timeline_of(healthy, 100), [Void(at(10), FOREVER, 2)]).of_ads(np.array([0, 2]))
    assert stratified(timeline).timeline.impressions.sum(axis=0).tolist() == [400_000, 40_000]


def test_hours_that_are_joined_lose_only_the_void_ones(monkeypatch):
    monkeypatch.setattr(strata, "MOST_CELLS", 1)
    own = stratified(with_void(timeline_of(healthy, 600), [Void(at(10), at(21), None)])).timeline
    assert len(own.clicks) == strata.LEAST_STRATA
    assert own.exposure.sum(axis=0) == pytest.approx([589 * 4000] * 3)


@pytest.mark.parametrize("hours", [1, 100])
def test_with_everything_void_nothing_is_claimed(hours):
    answers = answers_of(with_void(timeline_of(healthy, hours), [Void(0, FOREVER, None)]))
    assert (answers.finding.leader, answers.gain) == (None, None)


def test_the_best_ad_wins_in_spite_of_a_long_outage_and_the_verdict_says_what_it_left_out():
    finding = answers_of(timeline_of(down(0, 24, 72), 96)).finding
    assert (finding.winner, finding.lift, finding.changed) == ("A", pytest.approx(0.5), False)
    assert finding.silent_hours == [SilentHours("A", "2020-01-07T00:00+00:00", "2020-01-09T00:00+00:00")]
    assert "the impressions of A from 7 Jan 2020 00:00 UTC to 9 Jan 2020 00:00 UTC" in verdict_in_words(finding)


def test_nothing_is_settled_while_the_leader_is_silent():
    finding = answers_of(timeline_of(down(0, 24, 999), 300)).finding
    assert (finding.verdict, finding.leader, finding.silent_now) == ("open", "A", ["A"])
    assert "cannot be settled while the clicks of A have stopped" in verdict_in_words(finding)
    assert "the impressions of A since 7 Jan 2020 00:00 UTC" in verdict_in_words(finding)


def test_a_winner_stands_while_an_ad_that_it_has_beaten_is_silent():
    finding = answers_of(timeline_of(down(2, 24, 999), 96)).finding
    assert (finding.winner, finding.silent_now) == ("A", ["C"])


def test_a_span_names_only_its_own_silences_and_its_rates_are_those_that_were_counted():
    timeline = timeline_of(down(0, 24, 36), 96)
    before, during = (answers_of(timeline, Span(at(hour), at(hour) + DAY_MS)) for hour in (0, 24))
    assert (len(before.finding.silent_hours), len(during.finding.silent_hours)) == (0, 1)
    assert (during.finding.winner, during.rates["A"].mean) == ("A", pytest.approx(0.015))


@pytest.mark.statistical
@pytest.mark.parametrize("policy", ["adaptive", "prove", "uniform"])
def test_no_wrong_winner_is_named_during_or_after_an_outage_and_the_gain_holds(policy):
    results = [weeks.judged(replace(weeks.tracker(24), days=9, look_hours=6), policy, each) for each in seeds(4)]
    assert not any(each.false_winner for each in results)
    assert sum(each.gain_held for each in results) >= 3


@pytest.mark.statistical
def test_a_holdout_does_not_measure_the_hours_of_a_silence():
    world = replace(weeks.tracker(96), rates=weeks.times([0.04, 0.02, 0.02, 0.02]), days=10, holdout=0.2)
    run = weeks.Run(world, "adaptive", seed())
    by_day = np.diff([0, *(run.gain for _ in run.play())])
    outside = by_day[:3].sum() + by_day[7:].sum()
    assert run.answers().gain.estimate.amount == pytest.approx(outside, rel=0.25)
