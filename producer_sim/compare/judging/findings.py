"""What the file itself says about its ads. Simulating from observed rates would invent winners, so none of it is."""

import numpy as np

from adbandit._money import as_decimal
from policies.answers.answer import Rate
from policies.answers.wording import percents, verdict_in_words
from producer_sim.compare.comparison import AdFigures, Judged
from producer_sim.compare.judging.counts import FileCounts
from producer_sim.compare.judging.revenue import LEAST_ROWS, FileRevenue
from producer_sim.compare.reading.matrix import Matrix
from producer_sim.compare.summary import per_thousand

NO_SPREAD = (
    "No winner can be named. {} has the highest revenue per impression, but these totals do not show how much orders "
    f"vary, and one large order could be the whole gap. Give each ad at least {LEAST_ROWS} rows of like size with "
    "sales, such as one for each day, or use a row for each visitor."
)
WEIGHED = (
    "The ads were not shown at the same times or to the same people, and the pooled rates carry that difference. The "
    "adjusted rates use the logged probabilities to give every ad the same audience, as the verdict does."
)
NO_REVENUE = "No winner can be named: no ad has any revenue, once refunds are taken off."


def from_counts(counts: FileCounts, groups: list[str]) -> Judged:
    """`groups` names the columns within which the ads are compared."""
    # Adjusted rates take the ads to keep their ratios, which an overtaken leader has not.
    pooled, adjusted = counts.pooled(), None if counts.overall.favoured_now else counts.adjusted()
    impressions, clicks = counts.impressions.sum(axis=0).tolist(), counts.clicks.sum(axis=0).tolist()
    ads = {}
    for at, name in enumerate(counts.ads):
        ads[name] = AdFigures(
            pooled=Rate(*(float(column[at]) for column in pooled)),
            adjusted=Rate(*(float(column[at]) for column in adjusted)) if adjusted else None,
            impressions=impressions[at],
            clicks=clicks[at],
            conversions=_orders(counts.revenue, at),
            revenue=as_decimal(counts.revenue.micros[at]) if counts.revenue else None,
        )
    adjustment = _adjustment(counts.ads, pooled.rate.argmax(), adjusted.rate.argmax(), groups) if adjusted else None
    if adjustment and counts.weighed:
        adjustment = WEIGHED
    verdict, has_intervals = _verdict(counts, ads), not counts.lacks_spread
    return Judged(
        ads,
        verdict,
        counts.finding,
        adjustment,
        counts.context,
        has_intervals,
        hourly=counts.hourly,
        spread=counts.spread,
    )


def _orders(revenue: FileRevenue | None, at: int) -> float | None:
    """Some platforms share an order out among ads, so it need not be whole."""
    if revenue is None or revenue.orders is None:
        return None
    orders = round(float(revenue.orders[at]), 6)
    return int(orders) if orders.is_integer() else orders


def _verdict(counts: FileCounts, ads: dict[str, AdFigures]) -> str:
    finding = counts.finding
    if counts.revenue and max(counts.revenue.micros) <= 0:
        return NO_REVENUE
    if counts.lacks_spread:
        return NO_SPREAD.format(finding.leader)
    if finding.leader is None or finding.compared_rates is None:
        return verdict_in_words(finding)
    pair = finding.compared_rates
    first, second = map(per_thousand(pair), pair) if counts.revenue else percents(pair)
    rate = "revenue per 1,000 impressions" if counts.revenue else "click rate"
    in_all = [ads[ad].pooled.mean for ad in (finding.leader, finding.runner_up) if ad is not None]
    opening = "Its" if np.allclose(pair, in_all, rtol=0.002, atol=0) else "Compared like with like, its"
    return verdict_in_words(finding, rates=f"{opening} {rate} is {first} against {second} for {finding.runner_up}.")


def from_rates(matrix: Matrix) -> Judged:
    rates = dict(zip(matrix.ads, matrix.cells.mean(axis=0, dtype=np.float64).tolist(), strict=True))
    top, second, *_ = sorted(rates, key=lambda ad: -rates[ad])
    verdict = "The file gives rates and no counts, so it cannot show a winner."
    if not np.isclose(rates[top], rates[second], rtol=1e-6, atol=0):
        verdict += f" {top} has the highest average, {percents([rates[top], rates[second]])[0]}."
    return Judged({ad: AdFigures(Rate(rate, rate, rate)) for ad, rate in rates.items()}, verdict)


def _adjustment(ads: list[str], pooled_best: np.intp, adjusted_best: np.intp, groups: list[str]) -> str:
    flattered = f", which flatters {ads[pooled_best]}" if pooled_best != adjusted_best else ""
    return (
        f"The ads were not shown in the same mix of {' and '.join(map(repr, groups))}, and the pooled rates carry that "
        f"difference{flattered}. The adjusted rates give every ad the same mix, as the verdict does."
    )
