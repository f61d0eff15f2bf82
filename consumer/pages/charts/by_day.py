"""A line for each ad by day, with the campaign's changes. Ads are told apart by letters, which the legend explains."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise

import numpy as np
from markupsafe import Markup

from consumer.pages import formats
from consumer.pages.charts.canvas import Canvas, Point, round_levels
from policies.counts.evidence import Floats

LETTERS = "ABCDEF"
SIZE = (440, 250)
MOST_TICKS, MOST_DOTTED_DAYS = 5, 14
LETTER_HEIGHT, HALF_A_DIGIT = 13, 4  # In pixels.


@dataclass(frozen=True)
class Plot:
    title: str
    days: Sequence[date]
    values: Floats  # By day and line. NaN is a gap.
    label: Callable[[float], str]
    marks: Mapping[date, str]  # The numbers of the changes made on each day.
    of_ads: bool = True

    def svg(self) -> Markup:
        canvas, lines = self._canvas(), self.lines()
        self._draw_marks(canvas)
        for number, points in enumerate(lines):
            canvas.line(f"line color-{number}", points)
            for x, y in self._dots(points):
                canvas.shape("circle", f"point color-{number}", cx=canvas.x(x), cy=canvas.y(y), r=3)
        if self.of_ads:
            _draw_letters(canvas, lines)
        self._draw_tooltips(canvas)
        return canvas.svg()

    def lines(self) -> list[list[Point]]:
        """A day without counts breaks each line."""
        days = [day.toordinal() for day in self.days]
        gaps = [(before + 1, math.nan) for before, after in pairwise(days) if after > before + 1]
        return [sorted([*gaps, *zip(days, column, strict=True)]) for column in self.values.T.tolist()]

    def _canvas(self) -> Canvas:
        days = [day.toordinal() for day in (*self.days, *self.marks)]
        first, last = min(days), max(days)
        spare = 0.5 if first == last else 0
        ticks = map(date.fromordinal, range(first, last + 1, (last - first) // MOST_TICKS + 1))
        levels = round_levels(np.nanmin(self.values, initial=0), np.nanmax(self.values, initial=0))
        canvas = Canvas(
            self.title,
            SIZE,
            x_range=(first - spare, last + spare),
            y_range=(levels[0], levels[-1]),
            x_labels={day.toordinal(): f"{day.day} {day:%b}" for day in ticks},
            y_labels={level: self.label(level) for level in levels},
            kind="" if self.of_ads else "total",
        )
        canvas.grid(across=levels)
        return canvas

    def _draw_marks(self, canvas: Canvas) -> None:
        """A number that would overlap the one before is left out."""
        taken_until = -math.inf
        for day, numbers in sorted(self.marks.items()):
            x, half_width = canvas.x(day.toordinal()), HALF_A_DIGIT * len(numbers)
            canvas.shape("line", "mark", x1=x, x2=x, y1=canvas.y.end - 4, y2=canvas.y.start)
            if x - half_width > taken_until:
                canvas.text("mark-number", x, canvas.y.end - 8, numbers)
                taken_until = x + half_width

    def _dots(self, points: list[Point]) -> list[Point]:
        """Every point if the days are few, and otherwise those that no line would show."""
        known = [False, *(not math.isnan(y) for _, y in points), False]
        few = len(self.days) <= MOST_DOTTED_DAYS
        return [
            point
            for point, before, own, after in zip(points, known, known[1:], known[2:], strict=False)
            if own and (few or not (before or after))
        ]

    def _draw_tooltips(self, canvas: Canvas) -> None:
        names = [f"{letter}: " for letter in LETTERS] if self.of_ads else [""]
        top, height = canvas.y.end, canvas.y.start - canvas.y.end
        for day, values in zip(self.days, self.values.tolist(), strict=True):
            left = max(canvas.x.start, canvas.x(day.toordinal() - 0.5))
            right = min(canvas.x.end, canvas.x(day.toordinal() + 0.5))
            figures = [name + self.label(y) for name, y in zip(names, values, strict=False) if not math.isnan(y)]
            tooltip = "\n".join([formats.day(day), *figures])
            canvas.shape("rect", "day", tooltip, x=left, y=top, width=right - left, height=height)


def _draw_letters(canvas: Canvas, lines: list[list[Point]]) -> None:
    """At the end of each line. Where several end on one day, the higher letters move up to make room."""
    ends = []
    for number, points in enumerate(lines):
        if drawn := [(x, y) for x, y in points if not math.isnan(y)]:
            ends.append((canvas.x(drawn[-1][0]), canvas.y(drawn[-1][1]), number))
    highest: dict[float, float] = {}
    for x, y, number in sorted(ends, reverse=True):
        highest[x] = min(y, highest.get(x, math.inf) - LETTER_HEIGHT)
        canvas.text(f"letter color-{number}", x + 7, highest[x] + 4, LETTERS[number])
