"""The steps of the search for dips, in order."""

from policies.counts.calendar import Calendar
from policies.counts.evidence import Timeline
from policies.counts.kinds import CLICKS
from policies.inference.cells import Cells
from policies.inference.dips.dip import Dip
from policies.inference.dips.launches import find_launches
from policies.inference.dips.patterns import without_patterns
from policies.inference.dips.stops import find_stops
from policies.inference.dips.survey import Survey


def can_have_dips(calendar: Calendar) -> bool:
    """They are looked for only in clicks."""
    return calendar.wins[0] == CLICKS


def find_dips(timeline: Timeline, cells: Cells) -> list[Dip]:
    """By ad, and oldest first. It leaves out those that all ads share, and those that keep recurring."""
    calendar = timeline.calendar
    if not calendar or not can_have_dips(calendar) or not cells.clicks.any():
        return []
    survey = Survey(timeline, cells)
    dips = {ad: without_patterns(find_stops(survey, ad), cells) for ad in survey.scans}
    for launch in find_launches(survey):
        dips[launch.ad] = _with_launch(dips.get(launch.ad, []), launch)
    return [dip for ad in sorted(dips) for dip in dips[ad]]


def _with_launch(dips: list[Dip], launch: Dip) -> list[Dip]:
    """Takes one ad's dips, the first of which may be the same time."""
    if not dips or dips[0].cells.start >= launch.cells.stop:
        return [launch, *dips]
    return [launch, *dips[1:]] if launch.is_sure and not dips[0].is_sure else dips
