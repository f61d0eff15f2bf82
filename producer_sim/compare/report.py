"""The result of `compare`, as one self-contained page."""

from typing import NamedTuple

from consumer.pages.links import Page
from consumer.pages.rendering import render
from producer_sim.compare import summary
from producer_sim.compare.comparison import Comparison
from producer_sim.compare.judged_view import JudgedView

MOST_CHARTED_TESTS = 20


class Section(NamedTuple):
    """Of one test."""

    name: str
    anchor: str
    views: list[JudgedView]  # One for each answer.
    disagreement: str | None
    cautions: list[str]


def page(comparison: Comparison, source: str) -> str:
    return render(
        "comparison.html",
        source=source,
        comparison=comparison,
        sections=[_section(comparison, name, number) for number, name in enumerate(comparison.tests, 1)],
        most_charted=MOST_CHARTED_TESTS,
        summary=summary,
        pages=Page,
    )


def _section(comparison: Comparison, name: str, number: int) -> Section:
    anchor, with_charts = f"test-{number}", number <= MOST_CHARTED_TESTS
    views: list[JudgedView] = []
    for test in comparison.answers(name):
        columns = comparison.by_revenue.columns if comparison.by_revenue and test.is_revenue else comparison.columns
        views.append(JudgedView(test, anchor, "clicks" in columns, with_charts, is_second=bool(views)))
    return Section(name, anchor, views, comparison.disagreement(name), summary.cautions(comparison, name))
