"""The result of `compare`, as one self-contained page."""

from typing import NamedTuple

from jinja2 import PackageLoader
from markupsafe import Markup

from consumer.pages.rendering import environment
from producer_sim.compare import charts, segments, summary
from producer_sim.compare.comparison import Comparison, Judged, Simulation

MOST_CHARTS = 20  # Later tests get a table alone.


class Section(NamedTuple):
    name: str
    test: Judged
    axis: str
    chart: Markup | None


def page(comparison: Comparison, source: str) -> str:
    templates = environment(PackageLoader("producer_sim", "compare"))
    simulation = comparison.simulation
    return templates.get_template("report.html.jinja").render(
        source=source,
        comparison=comparison,
        sections=[_section(name, test, at < MOST_CHARTS) for at, (name, test) in enumerate(comparison.tests.items())],
        policy_charts=_policy_charts(simulation) if simulation else {},
        colours=charts.COLOURS,
        summary=summary,
        segments=segments,
    )


def _section(name: str, test: Judged, with_chart: bool) -> Section:
    rates = test.ranked()
    axis = "revenue per 1,000 impressions" if test.is_revenue else "click rate"
    axis = f"Adjusted {axis}" if test.adjustment else axis.capitalize()
    if len(rates) > charts.MOST_ADS:
        axis += f" (the {charts.MOST_ADS} highest of {len(rates):,})"
    can_be_drawn = with_chart and test.has_intervals and rates
    return Section(name, test, axis, charts.rates(axis, rates, test.winner, test.is_revenue) if can_be_drawn else None)


def _policy_charts(simulation: Simulation) -> dict[str, Markup]:
    """By their titles."""
    shown = {name: list(runs.shown.values()) for name, runs in simulation.policies.items()}
    curves = {name: runs.regret_curve for name, runs in simulation.policies.items()}
    ads = list(simulation.policies["uniform"].shown)
    regret_title = "Clicks lost, by the number of impressions (lower is better)"
    shown_title = "Times that each ad was shown"
    if len(ads) > charts.MOST_ADS:
        shown_title += f" (the {charts.MOST_ADS} most shown of {len(ads):,})"
    return {
        regret_title: charts.regret(regret_title, simulation.curve_rounds, curves),
        shown_title: charts.times_shown(shown_title, ads, shown),
    }
