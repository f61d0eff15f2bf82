import numpy as np
import pytest

from producer_sim.compare.judging.counts import FileCounts
from producer_sim.compare.judging.segments import Column, FileSegments
from tests.support.seeds import seeds


@pytest.mark.statistical
@pytest.mark.parametrize("qualities", [(1, 1), (1, 1.3, 0.8), (1,) * 8])
def test_adjusted_rates_and_their_intervals_hold_the_truth(qualities):
    random, held, errors, false_winners = np.random.default_rng(seeds()[0]), [], [], 0
    for _ in range(100):
        shown = random.multinomial(20_000, random.dirichlet(np.ones(len(qualities)), 6))
        rates = np.outer(np.geomspace(0.005, 0.08, 6), qualities)
        counts = FileCounts(list("ABCDEFGH"[: len(qualities)]), shown, random.binomial(shown, rates))
        rate, low, high = counts.adjusted() or counts.pooled()
        held.append((low <= rates.mean(axis=0)) & (rates.mean(axis=0) <= high))
        errors.append((rate / rates.mean(axis=0) - 1, (high - low) / rate))
        false_winners += counts.finding.winner not in (None, "B" if max(qualities) > 1 else None)
    error, width = np.mean(errors, axis=0)
    assert np.mean(held) >= 0.95
    assert np.abs(error).max() < 0.03
    assert width.max() < 12 * np.std(errors, axis=0)[0].max()
    assert false_winners <= 5


def test_an_even_split_needs_no_adjustment():
    assert FileCounts(["A", "B"], np.full((2, 2), 1000), np.array([[50, 60], [10, 15]])).adjusted() is None


def by_day_device_and_country(random, world, effect=1.0):
    """Three ads. Ad C's rate is multiplied by `effect` on the first device."""
    places = days, devices, countries = np.indices((6, 3, 5)).reshape(3, -1)
    base = np.full(90, 0.02) if world == "plain" else np.minimum(0.02 * random.lognormal(0, 1, 90), 0.5)
    base = random.uniform(0.5, 0.8, 90) if world == "high rates" else base
    mixes = np.full((90, 3), 1 / 3) if world in ("plain", "base") else random.dirichlet([0.7] * 3, 90)
    shown = random.multinomial(200_000 if world == "large" else 2000, mixes)
    rates = np.outer(base, [1.2, 1, 0.9])
    rates[devices == 0, 2] *= effect
    clicks = random.binomial(shown, np.minimum(rates, 1))
    groups, ads = np.indices(shown.shape).reshape(2, -1)
    columns = [
        Column(name, list("vwxyz"), own[groups]) for name, own in zip(("device", "country"), places[1:], strict=True)
    ]
    counts = (each.ravel().astype(float) for each in (shown, clicks))
    segments = FileSegments(columns, ads, groups, days[groups], (devices * 5 + countries)[groups], None, *counts)
    return FileCounts(list("ABC"), shown, clicks, days, None, segments)


@pytest.mark.statistical
@pytest.mark.parametrize("world", ["plain", "base", "unequal mixes", "high rates", "large"])
def test_columns_that_do_not_matter_are_seldom_said_to(world):
    random = np.random.default_rng(seeds()[0])
    contexts = [by_day_device_and_country(random, world).context for _ in range(40)]
    assert sum(any(each.matters for each in context.values()) for context in contexts) <= 2


@pytest.mark.statistical
@pytest.mark.parametrize("world", ["plain", "unequal mixes"])
def test_the_column_that_matters_is_found_with_its_leaders(world):
    random, right = np.random.default_rng(seeds()[0]), 0
    for _ in range(20):
        counts = by_day_device_and_country(random, world, effect=2)
        leaders = {value: row.leader for value, row in counts.context["device"].values.items()}
        right += (counts.finding.depends_on, leaders) == (["device"], {"v": "C", "w": "A", "x": "A"})
    assert right >= 16
