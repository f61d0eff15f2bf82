import numpy as np
import pytest

from policies.answers.judging.contest import find_for_file
from policies.answers.judging.leads import is_dethroned
from policies.counts.evidence import Timeline
from policies.inference.hazards.falls import find_fall
from policies.inference.observations import Observations
from policies.inference.strata import stratified
from policies.inference.verdict import judge
from tests.support.seeds import seeds
from tests.worlds import fallen_leaders, weeks


def exact(*runs):
    """Each run has a number of strata, and then each ad's impressions and rate in them."""
    cells = np.array([ads for _, *ads in runs], float).repeat([strata for strata, *_ in runs], axis=0)
    return Timeline(cells[..., 0], cells[..., 0] * cells[..., 1])


STARVED = (1, (700, 0.1), (700, 0.06)), (40, (1400, 0.1), (0, 0))
HANDED_OVER = exact(*STARVED, (1, (1400, 0.03), (0, 0)), (20, (0, 0), (1400, 0.06)))


def test_a_fall_is_found_although_the_ads_never_ran_side_by_side_after_it():
    fall = find_fall(Observations.of(HANDED_OVER))
    assert (fall.at, fall.ad, fall.rival, fall.factor) == (41, 0, 1, pytest.approx(0.3, abs=0.01))


def test_the_fallen_ad_is_no_longer_settled_on():
    verdict = judge(Observations.of(HANDED_OVER), favoured=1)
    assert verdict.outcome == "open"
    assert verdict.leader == 1 or verdict.doubted


@pytest.mark.parametrize(
    "since",
    [
        pytest.param([(1, (1400, 0.03), (0, 0)), (20, (0, 0), (1400, 0.018))], id="the rival fell too"),
        pytest.param([(20, (1400, 0.07), (100, 0.06))], id="it is still ahead"),
        pytest.param(
            [(4, (1400, 0.03), (0, 0)), (20, (30, 0.1), (1400, 0.06))], id="all fell, and it is back beside its rival"
        ),
    ],
)
def test_what_is_no_fall(since):
    assert find_fall(Observations.of(exact(*STARVED, *since))) is None


def test_an_ad_that_was_last_shown_at_night_has_not_fallen():
    day, night = (6, (5000, 0.1), (1, 0.06)), (6, (5000, 0.04), (1, 0.024))
    assert find_fall(Observations.of(exact(*[day, night] * 5, (6, (0, 0), (5000, 0.06))))) is None


def test_a_file_has_no_winner_that_was_starved_while_it_was_behind():
    days = exact((8, (6000, 0.1), (17, 1 / 17)), (2, (3000, 0.03), (3000, 0.06)))
    finding = find_for_file(["A", "B"], days, np.arange(10))
    assert (finding.winner, finding.leader, finding.favoured_now, finding.chance_best) == (None, "A", "B", None)
    assert finding.ad_to_keep == "B"


@pytest.mark.statistical
@pytest.mark.parametrize("level", [1, 0.4])
def test_equal_ads_have_no_fall_even_if_the_whole_campaign_has(level):
    world = weeks.Weeks(
        weeks.times([0.06] * 3, lambda hour: weeks.weekly(hour) * level ** (hour > 100)), 8, 4200, 4, 24
    )
    found = []
    for seed in seeds(15):
        run = weeks.Run(world, "adaptive", seed)
        for _ in run.play():
            found.append(find_fall(Observations.of(stratified(run.history.timeline(slice(None))).timeline)))
    assert np.mean([fall is not None for fall in found]) < 0.08


@pytest.mark.statistical
def test_after_a_fall_the_best_ad_is_kept_and_the_gain_holds():
    world = fallen_leaders.WORLDS["10% to 3%, 4,200 a day"]
    shares = fallen_leaders.Afterwards(*np.mean([fallen_leaders.afterwards(world, seed) for seed in seeds(12)], axis=0))
    assert shares.keeps_the_best_soon > 0.5
    assert shares.keeps_the_best_later > 0.8
    assert shares.gains_held > 0.85
    assert not shares.wins_a_span_that_it_trailed


@pytest.mark.parametrize(("still_shown", "expected"), [(1, True), (700, False)])
def test_a_leader_is_dethroned_only_once_it_has_lost_its_traffic(still_shown, expected):
    """One that keeps it, as when its rival runs only in the best hours, is still compared side by side."""
    since = (10, (still_shown, 0.06), (1400, 0.06))
    observed = Observations.of(exact((1, (700, 0.08), (700, 0.06)), (40, (1400, 0.07), (0, 0)), since))
    assert is_dethroned(judge(observed.timeless()), observed, np.array([0.02, 0.98])) == expected
