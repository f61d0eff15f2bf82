"""What the file itself says about its ads. Simulating from observed rates would invent winners, so none of it is."""

from dataclasses import asdict
from typing import Any

import numpy as np

from adbandit._money import as_decimal
from policies.answers.wording import percents, verdict_in_words
from producer_sim.compare.judging.counts import FileCounts
from producer_sim.compare.judging.revenue import LEAST_ROWS, FileRevenue
from producer_sim.compare.reading.matrix import Matrix
from producer_sim.compare.summary import per_thousand

NO_SPREAD = (
    "No winner can be named. {} has the highest revenue per impression, but these totals do not show how much orders "
    f"vary, and one large order could be the whole gap. Give each ad at least {LEAST_ROWS} rows of like size with "
    "sales, such as one for each day, or use a row for each visitor."
)
NO_REVENUE = "No winner can be named: no ad has any revenue, once refunds are taken off."


def from_counts(counts: FileCounts, groups: list[str]) -> dict[str, Any]:
    """`groups` names the columns within which the ads are compared."""
    pooled, adjusted, finding = counts.pooled(), counts.adjusted(), counts.finding
    ads: dict[str, dict[str, Any]] = {}
    totals = (counts.impressions.sum(axis=0).tolist(), counts.clicks.sum(axis=0).tolist())
    for at, (ad, impressions, clicks) in enumerate(zip(counts.ads, *totals, strict=True)):
        ads[ad] = {"impressions": impressions, "clicks": clicks}
        for prefix, rates in (("", pooled), ("adjusted_", adjusted)):
            if rates:
                rate, *interval = (float(column[at]) for column in rates)
                ads[ad] |= {f"{prefix}rate": rate, f"{prefix}interval": interval}
    fair = dict(zip(counts.ads, (adjusted or pooled).rate.tolist(), strict=True))
    opening = ""
    if counts.revenue:
        _add_sales(ads, counts.revenue, counts.lacks_spread)
    if counts.revenue and finding.leader is not None and finding.runner_up is not None:
        pair = [fair[finding.leader], fair[finding.runner_up]]
        first, second = map(per_thousand(pair), pair)
        which = "adjusted revenue" if adjusted else "revenue"
        opening = f"Its {which} per 1,000 impressions is {first} against {second} for {finding.runner_up}."
    elif finding.leader is not None and finding.runner_up is not None:
        first, second = percents([fair[finding.leader], fair[finding.runner_up]])
        which = "adjusted click rate" if adjusted else "click rate"
        opening = f"Its {which} is {first} against {second} for {finding.runner_up}."
    verdict = NO_SPREAD.format(finding.leader) if counts.lacks_spread else verdict_in_words(finding, rates=opening)
    if counts.revenue and max(counts.revenue.micros) <= 0:
        verdict = NO_REVENUE
    context = {"context": {name: asdict(each) for name, each in counts.context.items()}} if counts.context else {}
    return (
        asdict(finding)
        | context
        | {
            "ads": ads,
            "outcome": finding.verdict,
            "verdict": verdict,
            "adjustment": _adjustment(counts.ads, pooled.rate.argmax(), adjusted.rate.argmax(), groups)
            if adjusted
            else None,
        }
    )


def _add_sales(ads: dict[str, dict[str, Any]], revenue: FileRevenue, lacks_spread: bool) -> None:
    for at, row in enumerate(ads.values()):
        orders = None if revenue.orders is None else round(float(revenue.orders[at]), 6)
        exact = as_decimal(revenue.micros[at])
        row["conversions"] = orders if orders is None or orders % 1 else int(orders)
        row |= {"revenue": float(exact), "revenue_exact": str(exact)}
        if lacks_spread:
            row["interval"] = None


def from_rates(matrix: Matrix) -> dict[str, Any]:
    rates = dict(zip(matrix.ads, matrix.cells.mean(axis=0, dtype=np.float64).tolist(), strict=True))
    top, second, *_ = sorted(rates, key=lambda ad: -rates[ad])
    verdict = "The file gives rates and no counts, so it cannot show a winner."
    if not np.isclose(rates[top], rates[second], rtol=1e-6, atol=0):
        verdict += f" {top} has the highest average, {percents([rates[top], rates[second]])[0]}."
    ads = {ad: {"rate": rate, "interval": [rate, rate]} for ad, rate in rates.items()}
    return {"ads": ads, "winner": None, "verdict": verdict, "adjustment": None}


def _adjustment(ads: list[str], pooled_best: np.intp, adjusted_best: np.intp, groups: list[str]) -> str:
    flattered = f", which flatters {ads[pooled_best]}" if pooled_best != adjusted_best else ""
    return (
        f"The ads were not shown in the same mix of {' and '.join(map(repr, groups))}, and the pooled rates carry that "
        f"difference{flattered}. The adjusted rates give every ad the same mix, as the verdict does."
    )
