"""A file with clicks and revenue is judged by both, since the ad that is clicked most may earn least."""

from collections.abc import Callable
from typing import NamedTuple

from adbandit._errors import AdbanditError
from producer_sim.compare.comparison import Comparison
from producer_sim.compare.reading.dataset import A_VALUE, Dataset
from producer_sim.compare.reading.roles import FLAGS, NONE, Given
from producer_sim.compare.result import compare

TAKEN = f"Took {{!r}} for the revenue. If it is not, add {FLAGS['value']} with another column or with {NONE}."
UNREADABLE = "The answer is by clicks alone, because {!r} could not be read as revenue: {}"
OTHER_TESTS = f"it divides the file into other tests. To see those, name it with {FLAGS['value']}."


class RevenueReading(NamedTuple):
    """A second reading of a file, with a column that no flag named. It serves the second answer and the export."""

    column: str
    dataset: Dataset | None  # It has the same tests as the first reading.
    problem: str = ""  # Why there is no dataset.


def read_revenue(by_clicks: Dataset, given: Given, read: Callable[[Given], Dataset]) -> RevenueReading | None:
    """`read` reads the file anew with those columns. A flag that names the value column has chosen the question."""
    column = by_clicks.likely_value_column
    if column is None or given.get("value") or "clicks" not in by_clicks.columns:
        return None
    with_value = {**given, "value": [column]}
    try:
        by_revenue = read(with_value)
        # Whether campaigns are one test or several depends on their winners, which may differ by revenue.
        if by_revenue.tests.keys() != by_clicks.tests.keys():
            dividing = {role: by_clicks.columns.get(role, [NONE]) for role in ("test", "segment")}
            by_revenue = read(with_value | dividing)
    except AdbanditError as error:
        return RevenueReading(column, None, str(error))
    if by_revenue.tests.keys() != by_clicks.tests.keys():
        return RevenueReading(column, None, OTHER_TESTS)
    return RevenueReading(column, by_revenue)


def with_revenue(by_clicks: Comparison, revenue: RevenueReading, only: str | None, control: str | None) -> Comparison:
    """The last two are as for `compare`."""
    notes = [note for note in by_clicks.notes if note != A_VALUE.format(revenue.column)]
    if revenue.dataset is None:
        return by_clicks._replace(notes=[*notes, UNREADABLE.format(revenue.column, revenue.problem)])
    by_revenue = compare(revenue.dataset, only, control)
    further_notes = [f"By revenue: {note}" for note in by_revenue.notes if note not in notes]
    return by_clicks._replace(notes=[*notes, TAKEN.format(revenue.column), *further_notes], by_revenue=by_revenue)
