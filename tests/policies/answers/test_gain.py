import numpy as np
import pytest

from consumer.admin.backup.export import Export
from policies.answers.gains.gain import gain
from policies.answers.wording import gain_in_words
from policies.counts.evidence import Timeline
from policies.counts.history import NO_CLICK, History
from policies.counts.tags import tag
from producer_sim.worlds.drifting import CLASSIC_RATES, CONDITIONS, known_rates
from producer_sim.worlds.underway import START_MS
from tests.support.rigs import MemoryApp, click, impression
from tests.support.seeds import seeds
from tests.worlds.trials import looks


def gained(impressions, rates, running=None, **extras):
    impressions = np.atleast_2d(impressions).astype(float)
    running = np.ones(impressions.shape[1], bool) if running is None else np.array(running)
    return gain(Timeline(impressions, impressions * rates, **extras), running)


def outcomes(world, runs, **options):
    """For each run: whether the interval held the truth, whether it was above 0, and the error as a share of clicks."""
    for seed in seeds(runs):
        *_, look = looks(world, "adaptive", seed, **options)
        clicks, low, high = look.gain().estimate
        yield (
            low - 1e-6 <= look.true_gain <= high + 1e-6,
            low > 0,
            (clicks - look.true_gain) / look.timeline.clicks.sum(),
        )


@pytest.mark.parametrize("condition", CONDITIONS)
def test_equal_ads_gain_nothing(condition):
    covered, _, error = np.mean(list(outcomes(known_rates([0.02] * 10, condition, 4000, 40), 10)), axis=0)
    assert covered >= 0.8
    assert abs(error) < 0.02


@pytest.mark.parametrize("holdout", [0, 0.1])
@pytest.mark.parametrize("condition", ["steady", "rising", "late clicks"])
def test_a_real_gain_is_found_and_covered(condition, holdout):
    world = known_rates(CLASSIC_RATES, condition, 1000, 30)
    covered, shown, error = np.mean(list(outcomes(world, 10, holdout=holdout, with_probabilities=True)), axis=0)
    assert min(covered, shown) >= 0.8
    assert abs(error) < 0.08


def test_with_plenty_of_clicks_it_is_the_plain_difference():
    assert gained([100_000, 900_000], [0.01, 0.03]).estimate == pytest.approx((8000, 8000, 8000), rel=0.06)
    assert gained([900_000, 100_000], [0.01, 0.03]).estimate.high < 0
    assert "split evenly" in gain_in_words(gained([1000, 1000], [0.01, 0.09]))


def test_an_ad_dropped_before_all_rates_rose_is_not_taken_for_a_loser():
    found = gained([[50_000, 50_000], [900_000, 0]], np.array([[0.01], [0.04]]))
    assert found.estimate.low < 0 < found.estimate.high
    assert abs(found.estimate.amount) < 100
    assert "No gain over an even split is shown yet" in gain_in_words(found)


def test_the_even_split_is_between_the_ads_that_were_running():
    joined_late = gained([[100_000, 0], [100_000, 100_000]], [0.03, 0.01])
    removed = gained([[100_000, 100_000], [100_000, 0]], [0.03, 0.01], running=[True, False])
    assert [joined_late.estimate.amount, removed.estimate.amount] == pytest.approx([0, 0], abs=0.01)
    assert gained([[100_000, 100_000], [100_000, 0]], [0.03, 0.01]).estimate.amount == pytest.approx(1000, rel=0.02)


def test_each_side_of_a_flip_has_its_own_rates():
    shown = np.repeat([[90_000, 10_000], [10_000, 90_000]], 5, axis=0)
    rates = np.repeat([[0.03, 0.01], [0.01, 0.03]], 5, axis=0)
    assert gained(shown, rates).estimate.amount == pytest.approx(8000, rel=0.02)


def test_nothing_is_claimed_from_few_clicks_or_from_counts_that_were_imported():
    assert gained([300, 20], [0.02, 0]) == "too_few"
    assert gained([[900_000, 100_000], [50, 50]], [0.03, 0.01], undated=1) == "too_few"


def confounded(with_probabilities=False, holdout=False):
    """Within one period, the first ad gets the good hours and the second the bad ones. They are equal."""
    history = History()
    for probabilities, rate in (([0.9, 0.1], 0.05), ([0.1, 0.9], 0.01), ([0.9, 0.1], 0.05)):
        for chances, held_out in [(probabilities, False), *([([0.5, 0.5], True)] if holdout else [])]:
            shown = (np.array(chances) * (20_000 if held_out else 200_000)).round().astype(np.int64)
            tags = tag(np.zeros(2, int), np.array(chances) * with_probabilities, np.full(2, held_out))
            for delay, repeats in ((NO_CLICK, shown), (0, (shown * rate).round().astype(np.int64))):
                history.add(np.arange(2), np.full(2, START_MS), np.full(2, delay), repeats, tags)
    return gain(history.timeline(slice(None)), np.ones(2, bool))


@pytest.mark.parametrize(("given", "method"), [("with_probabilities", "probabilities"), ("holdout", "holdout")])
def test_probabilities_or_a_holdout_see_what_the_model_cannot(given, method):
    assert confounded().estimate.low > 1000
    found = confounded(**{given: True})
    assert found.method == method
    assert found.estimate.low < 0 < found.estimate.high < 2000


@pytest.mark.parametrize("spec", [{}, {"context": ["device"]}, {"control": "B"}])
def test_late_clicks_for_counts_that_were_imported_without_a_history_are_no_gain(memory, spec):
    def impressions(numbers):
        return [impression(number, "AB"[number % 2], context={"device": "phone"}) for number in numbers]

    memory.apply({"summer": {"ads": ["A", "B"]} | spec})
    memory.feed(impressions(range(400)))
    file = memory.export().model_dump()
    del file["campaigns"]["summer"]["history"]
    new = MemoryApp(memory.cluster, app_id="new")
    new.import_(Export.model_validate(file))
    new.feed([], [click(number) for number in range(0, 200, 2)])
    assert new.counts() == {"A": (200, 100), "B": (200, 0)}
    assert new.case().result().answers.why_no_gain == "too_few"

    new.wait(90)
    new.feed(impressions(range(400, 800)), [click(number) for number in range(400, 440)])
    amount, low, high = new.case().result().answers.gain.estimate
    assert amount == pytest.approx(0, abs=0.5)
    assert -20 < low <= 0 <= high < 20
