"""The result of `compare`, as one self-contained page."""

from typing import Any

from jinja2 import PackageLoader

from consumer.pages.rendering import environment
from producer_sim.compare import charts
from producer_sim.compare.segments import segment_tables, segments_in_words
from producer_sim.compare.summary import ads_table, fair_rates, is_revenue, method, next_step, policies_table, roles

MOST_CHARTS = 20  # Later tests get a table alone.


def page(result: dict[str, Any], source: str) -> str:
    templates = environment(PackageLoader("producer_sim", "compare"))
    tests = result.get("tests", {None: result})
    return templates.get_template("report.html.jinja").render(
        source=source,
        result=result,
        roles=roles(result),
        one_test=next_step(result),
        measure="revenue per impression" if "value" in result["columns"] else "click rate",
        tests=[_section(name, test, at < MOST_CHARTS) for at, (name, test) in enumerate(tests.items())],
        simulation=_simulation(result) if result["policies"] else None,
    )


def _section(name: str | None, test: dict[str, Any], with_chart: bool) -> dict[str, Any]:
    rates, axis = fair_rates(test), "Adjusted click rate" if test["adjustment"] else "Click rate"
    if revenue := is_revenue(test):
        axis = f"{'Adjusted revenue' if test['adjustment'] else 'Revenue'} per 1,000 impressions"
        with_chart = with_chart and all(row["interval"] for row in test["ads"].values())
    if len(rates) > charts.MOST_ADS:
        axis += f" (the {charts.MOST_ADS} highest of {len(rates):,})"
    chart = charts.rates(axis, rates, test["winner"], revenue) if with_chart and rates else None
    segments = {"segments": segments_in_words(test), "segment_tables": segment_tables(test)}
    return test | segments | {"name": name, "table": ads_table(test), "chart": chart, "axis": axis}


def _simulation(result: dict[str, Any]) -> dict[str, Any]:
    shown = {name: list(row["shown"].values()) for name, row in result["policies"].items()}
    curves = {name: row["regret_curve"] for name, row in result["policies"].items()}
    ads = list(result["policies"]["uniform"]["shown"])
    regret_title, shown_title = (
        "Clicks lost, by the number of impressions (lower is better)",
        "Times that each ad was shown",
    )
    if len(ads) > charts.MOST_ADS:
        shown_title += f" (the {charts.MOST_ADS} most shown of {len(ads):,})"
    return {
        "method": method(result),
        "table": policies_table(result),
        "colours": {name: number % charts.COLOURS for number, name in enumerate(curves)},
        "charts": {
            regret_title: charts.regret(regret_title, result["curve_rounds"], curves),
            shown_title: charts.times_shown(shown_title, ads, shown),
        },
    }
