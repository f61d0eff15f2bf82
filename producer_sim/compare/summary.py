"""The tables and sentences about a comparison that the terminal and the page both show."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from consumer.config.files import some_of
from policies.answers.wording import decimals
from producer_sim.compare.comparison import UNUSED, AdFigures, Comparison, Judged, Simulation
from producer_sim.worlds.arena import AB_TEST, AB_TEST_SHARE

SALES_ROLES = ("value", "conversions", "currency")
CAUTIONS = "What could change the answer"
ONE_TEST = "To play the policies on one of them, add --test NAME."
NO_CONTEXT = " The policies are played without context, so they leave out what an ad for each segment would add."
FOR_CLICKS = " The policies are played for clicks, so they say nothing about revenue."
BASELINE_NAMES = {"uniform": "uniform (even split)", AB_TEST: f"{AB_TEST} (after {AB_TEST_SHARE:.0%})"}


class PrintedTable(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 1


def roles(comparison: Comparison) -> list[tuple[str, str]]:
    columns = dict(comparison.columns)
    if comparison.by_revenue:
        unused = columns.pop(UNUSED, [])
        columns |= {role: names for role, names in comparison.by_revenue.columns.items() if role in SALES_ROLES}
        used = {name for names in columns.values() for name in names}
        columns[UNUSED] = [name for name in unused if name not in used]
    return [(role, some_of(names, 40)) for role, names in columns.items() if names]


def name_of_test(comparison: Comparison) -> str | None:
    """Of the one test that was judged, if the file names it."""
    return next(iter(comparison.tests)) if comparison.only_test and "test" in comparison.columns else None


def question(test: Judged) -> str:
    return "By revenue" if test.is_revenue else "By clicks"


def cautions(comparison: Comparison, name: str) -> list[str]:
    """All that could change one test's answer. Among several tests, the notes on the whole file stand apart."""
    answers = comparison.answers(name)
    lines = list(comparison.notes) if comparison.only_test else []
    for test in answers:
        for text in test.conditions:
            is_shared = all(text in other.conditions for other in answers)
            lines.append(text if is_shared else f"{question(test)}: {text}")
    return list(dict.fromkeys(lines))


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


def method(simulation: Simulation, test: Judged, has_revenue: bool) -> str:
    rates = "adjusted" if test.adjustment else "file's"
    how = f"Simulated, taking the {rates} rates as true" if simulation.simulated else "Replayed from the file"
    size = f"{simulation.runs:,} runs of {simulation.rounds:,} impressions, batch size {simulation.batch:,}"
    if simulation.click_delay_seconds:
        size += f", median click delay {simulation.click_delay_seconds:g} s"
    regret = f"Regret is the clicks lost against always showing the best ad, which gets {simulation.best_clicks:,.0f}."
    limits = f"{NO_CONTEXT if test.depends_on_segments else ''}{FOR_CLICKS if has_revenue else ''}"
    return f"{how}: {size}. {regret}{limits}"
