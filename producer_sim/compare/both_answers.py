"""A file with clicks and revenue is judged by both, since the ad that is clicked most may earn least."""

from collections.abc import Callable

from adbandit._errors import AdbanditError
from producer_sim.compare.comparison import Comparison
from producer_sim.compare.reading.dataset import A_VALUE
from producer_sim.compare.reading.roles import FLAGS, NONE, Given
from producer_sim.compare.summary import likely_value_column

TAKEN = f"Took {{!r}} for the revenue. If it is not, add {FLAGS['value']} with another column or with {NONE}."
UNREADABLE = "The answer is by clicks alone, because {!r} could not be read as revenue: {}"


def with_revenue(by_clicks: Comparison, given: Given, judge: Callable[[Given], Comparison]) -> Comparison:
    """`judge` reads the file anew with those columns. A flag that names the value column has chosen the question."""
    column = likely_value_column(by_clicks.columns)
    if column is None or given.get("value") or "clicks" not in by_clicks.columns:
        return by_clicks
    notes = [note for note in by_clicks.notes if note != A_VALUE.format(column)]
    try:
        by_revenue = _of_the_same_tests(by_clicks, {**given, "value": [column]}, judge)
    except AdbanditError as error:
        return by_clicks._replace(notes=[*notes, UNREADABLE.format(column, error)])
    further_notes = [f"By revenue: {note}" for note in by_revenue.notes if note not in notes]
    return by_clicks._replace(notes=[*notes, TAKEN.format(column), *further_notes], by_revenue=by_revenue)


def _of_the_same_tests(by_clicks: Comparison, given: Given, judge: Callable[[Given], Comparison]) -> Comparison:
    """Whether campaigns are one test or several depends on their winners, so left alone the two could differ."""
    by_revenue = judge(given)
    if by_revenue.tests.keys() != by_clicks.tests.keys():
        dividing = {role: by_clicks.columns.get(role, [NONE]) for role in ("test", "segment")}
        by_revenue = judge({**given, **dividing})
    if by_clicks.only_test and by_revenue.only_test:
        return by_revenue._replace(tests=dict.fromkeys(by_clicks.tests, by_revenue.only_test))
    if by_revenue.tests.keys() != by_clicks.tests.keys():
        raise AdbanditError(f"it divides the file into other tests. To see those, name it with {FLAGS['value']}.")
    return by_revenue
