"""Judges each test in a file, and plays the policies on it if there is only one."""

from collections.abc import Collection

from adbandit._errors import AdbanditError
from consumer.config.files import suggest
from producer_sim.compare.comparison import Comparison, Judged, Simulation
from producer_sim.compare.judging.findings import from_counts, from_rates
from producer_sim.compare.judging.runs import Plan, replayed, simulated
from producer_sim.compare.logs.control import with_lifts
from producer_sim.compare.logs.earned import with_the_log
from producer_sim.compare.reading.dataset import Dataset


def compare(dataset: Dataset, only: str | None = None, control: str | None = None) -> Comparison:
    """`only` picks one of several tests."""
    if only is not None and only not in dataset.tests:
        names = [name for name in dataset.tests if name]
        raise AdbanditError(f"The file has no test {only!r}. {suggest(only, names)}".strip())
    groups = [*dataset.columns.get("time", []), *dataset.columns.get("segment", [])]
    tests = {name: from_counts(counts, groups) for name, counts in dataset.tests.items() if only in (None, name)}
    if dataset.matrix and not tests:
        tests = {"": from_rates(dataset.matrix)}
    tests = with_lifts(tests, dataset, control)
    read_as = f"{dataset.kind}: {_size(dataset, tests.values())}"
    weightiest_first = list(dict.fromkeys([*dataset.caveats, *dataset.notes]))
    return Comparison(read_as, dataset.columns, weightiest_first, tests)


def with_simulation(comparison: Comparison, dataset: Dataset, plan: Plan) -> Comparison:
    simulation = _simulation(dataset, comparison.tests.values(), plan)
    return comparison._replace(simulation=with_the_log(simulation, dataset, comparison.tests))


def can_be_played(comparison: Comparison, dataset: Dataset) -> bool:
    return bool(dataset.matrix) or len(_rates_to_play(dataset, comparison.tests.values())) > 1


def _size(dataset: Dataset, tests: Collection[Judged]) -> str:
    if matrix := dataset.matrix:
        return f"{len(matrix.cells):,} {'rounds' if matrix.is_binary else 'batches'} by {len(matrix.ads):,} ads"
    ads = [ad for test in tests for ad in test.ads.values()]
    sizes = [f"{len(tests):,} tests"] if len(tests) > 1 else []
    sizes += [f"{len(ads):,} ads", f"{sum(ad.impressions for ad in ads):,} impressions"]
    if "clicks" in dataset.columns:
        sizes.append(f"{sum(ad.clicks for ad in ads):,} clicks")
    if "value" in dataset.columns:
        sizes.append(f"{sum(ad.revenue for ad in ads if ad.revenue is not None):,} in revenue")
    return ", ".join(sizes)


def _simulation(dataset: Dataset, tests: Collection[Judged], plan: Plan) -> Simulation | None:
    if dataset.matrix:
        return replayed(dataset.matrix, plan)
    rates = _rates_to_play(dataset, tests)
    impressions = sum(ad.impressions for test in tests for ad in test.ads.values())
    return simulated(rates, impressions, plan) if len(rates) > 1 else None


def _rates_to_play(dataset: Dataset, tests: Collection[Judged]) -> dict[str, float]:
    """An ad that the verdict leaves out has no rate that could be taken as true."""
    if len(tests) > 1 or "value" in dataset.columns:  # The simulations play clicks, which is another question.
        return {}
    [test] = tests
    left_out = set(test.finding.not_judged if test.finding else ())
    return {name: ad.fair.mean for name, ad in test.ads.items() if ad.impressions and name not in left_out}
