"""The result of `compare`, as `--json` prints it."""

from decimal import Decimal
from typing import Any

from adbandit._errors import AdbanditError
from consumer.config.files import suggest
from producer_sim.compare.judging.findings import from_counts, from_rates
from producer_sim.compare.judging.runs import Plan, replayed, simulated
from producer_sim.compare.reading.dataset import Dataset


def compare(dataset: Dataset, plan: Plan, only: str | None = None) -> dict[str, Any]:
    """`only` picks one of several tests."""
    if only is not None and only not in dataset.tests:
        raise AdbanditError(
            f"The file has no test {only!r}. {suggest(only, list(filter(None, dataset.tests)))}".strip()
        )
    groups = [*dataset.columns.get("time", []), *dataset.columns.get("segment", [])]
    tests = {name: from_counts(counts, groups) for name, counts in dataset.tests.items() if only in (None, name)}
    rows = [row for test in tests.values() for row in test["ads"].values()]
    impressions, clicks = (sum(row[key] for row in rows) for key in ("impressions", "clicks"))
    size = f"{len(tests):,} tests, " * (len(tests) > 1) + f"{len(rows):,} ads, {impressions:,} impressions"
    size += f", {clicks:,} clicks" * ("clicks" in dataset.columns)
    if has_values := "value" in dataset.columns:
        size += f", {sum(Decimal(row['revenue_exact']) for row in rows):,} in revenue"
    if matrix := dataset.matrix:
        size = f"{len(matrix.cells):,} {'rounds' if tests else 'batches'} by {len(matrix.ads):,} ads"
    reading = {"read_as": f"{dataset.kind}: {size}", "columns": dataset.columns, "notes": dataset.notes}
    if len(tests) > 1:
        won = sum(test["winner"] is not None for test in tests.values())
        verdict = f"The file holds {len(tests):,} tests, and {won:,} of them {'has' if won == 1 else 'have'} a winner."
        if divided := sum(bool(test["depends_on"]) for test in tests.values()):
            verdict += f" In {divided:,}, the best ad depends on the segment."
        return reading | {"winner": None, "verdict": verdict, "ads": {}, "policies": {}, "tests": tests}
    if matrix:
        return reading | replayed(matrix, plan) | (tests[""] if tests else from_rates(matrix))
    [test] = tests.values()
    if has_values:  # The simulations play clicks, which would answer another question.
        return reading | {"policies": {}} | test
    rates = {ad: row.get("adjusted_rate", row["rate"]) for ad, row in test["ads"].items() if row["impressions"]}
    return reading | (simulated(rates, impressions, plan) if len(rates) > 1 else {"policies": {}}) | test
