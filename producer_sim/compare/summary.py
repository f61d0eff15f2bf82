"""The tables and sentences about a comparison that the terminal and the page both show."""

import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, NamedTuple

from consumer.config.files import some_of
from policies.answers.wording import decimals
from producer_sim.worlds.arena import AB_TEST, AB_TEST_SHARE

ONE_TEST = "To play the policies on one of them, add --test NAME."
NO_CONTEXT = " The policies are played without context, so they leave out what an ad for each segment would add."
BASELINE_NAMES = {"uniform": "uniform (even split)", AB_TEST: f"{AB_TEST} (after {AB_TEST_SHARE:.0%})"}


class PrintedTable(NamedTuple):
    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 1


def roles(result: dict[str, Any]) -> list[tuple[str, str]]:
    return [(role, some_of(columns, 40)) for role, columns in result["columns"].items()]


def next_step(result: dict[str, Any]) -> str:
    """For a file of several tests."""
    return "" if "value" in result["columns"] else ONE_TEST


def is_revenue(test: dict[str, Any]) -> bool:
    return test.get("reward") == "revenue"


def per_thousand(rates: Iterable[float]) -> Callable[[float], str]:
    """Prints revenue per impression for 1,000 of them, with at least three digits for the highest of these."""
    top = 1000 * max(map(abs, rates), default=0)
    places = max(2, 2 - math.floor(math.log10(top))) if top else 2
    return lambda rate: f"{1000 * rate:,.{places}f}"


def fair_rates(test: dict[str, Any]) -> dict[str, tuple[float, float, float]]:
    """Each shown ad's rate and interval, adjusted if the verdict is. The winner comes first, and then the highest."""
    prefix = "adjusted_" if test["adjustment"] else ""
    shown = {ad: row for ad, row in test["ads"].items() if row.get("impressions", 1)}
    order = sorted(shown, key=lambda ad: (ad != test["winner"], -shown[ad][f"{prefix}rate"]))
    rates = {ad: shown[ad][f"{prefix}rate"] for ad in order}
    return {ad: (rate, *(shown[ad][f"{prefix}interval"] or (rate, rate))) for ad, rate in rates.items()}


def ads_table(test: dict[str, Any]) -> PrintedTable:
    if is_revenue(test):
        return _revenue_table(test)
    ads, rates, adjusted = test["ads"], fair_rates(test), bool(test["adjustment"])
    percent = f"{{:.{decimals(rate for rate, _, _ in rates.values())}%}}".format
    if not any("impressions" in row for row in ads.values()):
        return PrintedTable(["ad", "average rate"], [[ad, percent(rate)] for ad, (rate, _, _) in rates.items()])
    rows = []
    for ad in dict.fromkeys([*rates, *ads]):
        figures = ["-"] * 3
        if ad in rates:
            rate, low, high = map(percent, rates[ad])
            figures = [percent(ads[ad]["rate"]), rate, f"{low} to {high}"]
        rows.append([ad, f"{ads[ad]['impressions']:,}", f"{ads[ad]['clicks']:,}", *figures[not adjusted :]])
    kinds = ["pooled rate", "adjusted rate"] if adjusted else ["rate"]
    return PrintedTable(["ad", "impressions", "clicks", *kinds, "95% interval"], rows)


def _revenue_table(test: dict[str, Any]) -> PrintedTable:
    ads, rates, adjusted = test["ads"], fair_rates(test), bool(test["adjustment"])
    money = per_thousand(rate for rate, _, _ in rates.values())
    counts = ["impressions", *(key for key in ("clicks", "conversions") if any(row[key] for row in ads.values()))]
    rows = []
    for ad in dict.fromkeys([*rates, *ads]):
        row, figures = ads[ad], ["-"] * 3
        if ad in rates:
            rate, low, high = map(money, rates[ad])
            figures = [money(row["rate"]), rate, f"{low} to {high}" if row["interval"] else "unknown"]
        totals = [*(row[key] for key in counts), Decimal(row["revenue_exact"])]
        rows.append([ad, *(f"{total:,}" for total in totals), *figures[not adjusted :]])
    kinds = ["pooled per 1,000", "adjusted per 1,000"] if adjusted else ["per 1,000"]
    return PrintedTable(["ad", *counts, "revenue", *kinds, "95% interval"], rows)


def policies_table(result: dict[str, Any]) -> PrintedTable:
    even = result["policies"]["uniform"]["clicks"]
    return PrintedTable(
        ["policy", "clicks", "90% of runs", "regret", "vs even split"],
        [
            [
                BASELINE_NAMES.get(name, name),
                f"{row['clicks']:,.0f}",
                "{:,.0f} to {:,.0f}".format(*row["clicks_range"]),
                f"{row['regret']:,.0f}",
                f"{row['clicks'] / even - 1:+.0%}" if even and name != "uniform" else "-",
            ]
            for name, row in sorted(result["policies"].items(), key=lambda item: -item[1]["clicks"])
        ],
    )


def method(result: dict[str, Any]) -> str:
    delay = result["click_delay_seconds"]
    rates = "adjusted" if result["adjustment"] else "file's"
    start = f"Simulated, taking the {rates} rates as true" if result["simulated"] else "Replayed from the file"
    return (
        f"{start}: {result['runs']:,} runs of {result['rounds']:,} impressions, batch size {result['batch']:,}"
        + (f", median click delay {delay:g} s" if delay else "")
        + f". Regret is the clicks lost against always showing the best ad, which gets {result['best_clicks']:,.0f}."
        + NO_CONTEXT * bool(result.get("depends_on"))
    )
