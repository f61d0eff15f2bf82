"""The tables and sentences about a comparison that the terminal and the page both show."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from consumer.config.files import some_of
from policies.answers.wording import decimals
from producer_sim.compare.comparison import AdFigures, Comparison, Judged, Simulation
from producer_sim.worlds.arena import AB_TEST, AB_TEST_SHARE

ONE_TEST = "To play the policies on one of them, add --test NAME."
NO_CONTEXT = " The policies are played without context, so they leave out what an ad for each segment would add."
BASELINE_NAMES = {"uniform": "uniform (even split)", AB_TEST: f"{AB_TEST} (after {AB_TEST_SHARE:.0%})"}


class PrintedTable(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 1


def roles(comparison: Comparison) -> list[tuple[str, str]]:
    return [(role, some_of(columns, 40)) for role, columns in comparison.columns.items()]


def next_step(comparison: Comparison) -> str:
    """For a file of several tests."""
    return "" if comparison.is_revenue else ONE_TEST


def per_thousand(rates: Iterable[float]) -> Callable[[float], str]:
    """Prints revenue per impression for 1,000 of them, with at least three digits for the highest of these."""
    top = 1000 * max(map(abs, rates), default=0)
    places = max(2, 2 - math.floor(math.log10(top))) if top else 2
    return lambda rate: f"{1000 * rate:,.{places}f}"


def ads_table(test: Judged) -> PrintedTable:
    ranked = test.ranked()
    means = [rate.mean for rate in ranked.values()]
    figure = per_thousand(means) if test.is_revenue else f"{{:.{decimals(means)}%}}".format
    if not test.finding:
        return PrintedTable(["ad", "average rate"], [[name, figure(rate.mean)] for name, rate in ranked.items()])

    totals = ["impressions", "clicks"]
    if test.is_revenue:
        counted = [kind for kind in ("clicks", "conversions") if any(getattr(ad, kind) for ad in test.ads.values())]
        totals = ["impressions", *counted, "revenue"]
    unit = "per 1,000" if test.is_revenue else "rate"
    rates = [f"pooled {unit}", f"adjusted {unit}"] if test.adjustment else [unit]

    def figures(ad: AdFigures) -> list[str]:
        if not ad.impressions:
            return ["-"] * (len(rates) + 1)
        interval = f"{figure(ad.fair.low)} to {figure(ad.fair.high)}" if test.has_intervals else "unknown"
        return [*(figure(rate.mean) for rate in (ad.pooled, ad.adjusted) if rate), interval]

    rows = [
        [name, *(f"{getattr(test.ads[name], kind):,}" for kind in totals), *figures(test.ads[name])]
        for name in dict.fromkeys([*ranked, *test.ads])
    ]
    return PrintedTable(["ad", *totals, *rates, "95% interval"], rows)


def policies_table(simulation: Simulation) -> PrintedTable:
    even = simulation.policies["uniform"].clicks
    return PrintedTable(
        ["policy", "clicks", "90% of runs", "regret", "vs even split"],
        [
            [
                BASELINE_NAMES.get(name, name),
                f"{runs.clicks:,.0f}",
                "{:,.0f} to {:,.0f}".format(*runs.clicks_range),
                f"{runs.regret:,.0f}",
                f"{runs.clicks / even - 1:+.0%}" if even and name != "uniform" else "-",
            ]
            for name, runs in sorted(simulation.policies.items(), key=lambda item: -item[1].clicks)
        ],
    )


def method(simulation: Simulation, test: Judged) -> str:
    rates = "adjusted" if test.adjustment else "file's"
    how = f"Simulated, taking the {rates} rates as true" if simulation.simulated else "Replayed from the file"
    size = f"{simulation.runs:,} runs of {simulation.rounds:,} impressions, batch size {simulation.batch:,}"
    if simulation.click_delay_seconds:
        size += f", median click delay {simulation.click_delay_seconds:g} s"
    regret = f"Regret is the clicks lost against always showing the best ad, which gets {simulation.best_clicks:,.0f}."
    return f"{how}: {size}. {regret}{NO_CONTEXT if test.depends_on_segments else ''}"
