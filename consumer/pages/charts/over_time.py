"""A line for each ad over time, with the campaign's changes. Ads are told apart by letters, which a legend explains."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from consumer.pages.charts.canvas import Canvas, Point, round_levels
from consumer.pages.charts.time_axis import time_labels
from consumer.pages.steps import Step
from policies.counts.evidence import Floats

LETTERS = "PQRSTU"  # Ads themselves are often called A, B and C.
SIZE = (440, 250)
MOST_DOTTED_STEPS = 14
LETTER_HEIGHT, HALF_A_DIGIT, NARROWEST_BAND = 13, 4, 2  # In pixels.


class Mark(NamedTuple):
    time_ms: int
    number: int  # Of the change.


@dataclass(frozen=True)
class Times:
    """What the charts of one stretch of time have in common."""

    step: Step
    bounds_ms: Sequence[tuple[int, int]]  # Of the steps that have counts.
    marks: Sequence[Mark]
    shaded: Sequence[tuple[int, int]]  # Each one's start and end in milliseconds.

    @property
    def range_ms(self) -> tuple[int, int]:
        marked_ms = [mark.time_ms for mark in self.marks]
        return min([self.bounds_ms[0][0], *marked_ms]), max([self.bounds_ms[-1][1], *marked_ms])


@dataclass(frozen=True)
class Plot:
    title: str
    times: Times
    values: Floats  # By step and line. NaN is a gap.
    label: Callable[[float], str]
    of_ads: bool = True

    def svg(self) -> Markup:
        canvas, lines = self._canvas(), self.lines()
        self._draw_bands(canvas)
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
        """A point stands at the middle of its step. A step without counts breaks each line."""
        bounds_ms = self.times.bounds_ms
        middles = [(start + end) / 2 for start, end in bounds_ms]
        gaps = [(end, math.nan) for (_, end), (start, _) in pairwise(bounds_ms) if start > end]
        return [sorted([*gaps, *zip(middles, column, strict=True)]) for column in self.values.T.tolist()]

    def _canvas(self) -> Canvas:
        step, range_ms = self.times.step, self.times.range_ms
        labels = time_labels(*range_ms, step)
        levels = round_levels(np.nanmin(self.values, initial=0), np.nanmax(self.values, initial=0))
        canvas = Canvas(
            self.title,
            SIZE,
            x_range=range_ms,
            y_range=(levels[0], levels[-1]),
            x_labels=labels,
            y_labels={level: self.label(level) for level in levels},
            kind="" if self.of_ads else "total",
        )
        canvas.grid(across=levels, upright=() if step.is_day else labels)
        return canvas

    def _draw_bands(self, canvas: Canvas) -> None:
        top, height = canvas.y.end, canvas.y.start - canvas.y.end
        for start_ms, end_ms in self.times.shaded:
            left, right = max(canvas.x(start_ms), canvas.x.start), min(canvas.x(end_ms), canvas.x.end)
            if left < right:
                canvas.shape("rect", "band", x=left, y=top, width=max(right - left, NARROWEST_BAND), height=height)

    def _draw_marks(self, canvas: Canvas) -> None:
        """Changes whose numbers would overlap share one label, above the first of them."""
        labels: list[tuple[float, list[int]]] = []
        for time_ms, number in sorted(self.times.marks):
            x = canvas.x(time_ms)
            canvas.shape("line", "mark", x1=x, x2=x, y1=canvas.y.end - 4, y2=canvas.y.start)
            if labels:
                before_x, numbers = labels[-1]
                if x - before_x < HALF_A_DIGIT * len(f"{_numbers_text(numbers)} {number} "):
                    numbers.append(number)
                    continue
            labels.append((x, [number]))
        for x, numbers in labels:
            canvas.text("mark-number", x, canvas.y.end - 8, _numbers_text(numbers))

    def _dots(self, points: list[Point]) -> list[Point]:
        """Every point if the steps are few, and otherwise those that no line would show."""
        known = [False, *(not math.isnan(y) for _, y in points), False]
        few = len(self.values) <= MOST_DOTTED_STEPS
        return [
            point
            for point, before, own, after in zip(points, known, known[1:], known[2:], strict=False)
            if own and (few or not (before or after))
        ]

    def _draw_tooltips(self, canvas: Canvas) -> None:
        names = [f"{letter}: " for letter in LETTERS] if self.of_ads else [""]
        top, height = canvas.y.end, canvas.y.start - canvas.y.end
        for (start_ms, end_ms), values in zip(self.times.bounds_ms, self.values.tolist(), strict=True):
            left, right = canvas.x(start_ms), canvas.x(end_ms)
            figures = [name + self.label(y) for name, y in zip(names, values, strict=False) if not math.isnan(y)]
            tooltip = "\n".join([self.times.step.label(start_ms), *figures])
            canvas.shape("rect", "step", tooltip, x=left, y=top, width=right - left, height=height)


def _numbers_text(numbers: list[int]) -> str:
    return f"{min(numbers)}-{max(numbers)}" if len(numbers) > 1 else str(numbers[0])


def _draw_letters(canvas: Canvas, lines: list[list[Point]]) -> None:
    """At the end of each line. Where several end in one step, the higher letters move up to make room."""
    ends = []
    for number, points in enumerate(lines):
        if drawn := [(x, y) for x, y in points if not math.isnan(y)]:
            ends.append((canvas.x(drawn[-1][0]), canvas.y(drawn[-1][1]), number))
    highest: dict[float, float] = {}
    for x, y, number in sorted(ends, reverse=True):
        highest[x] = min(y, highest.get(x, math.inf) - LETTER_HEIGHT)
        canvas.text(f"letter color-{number}", x + 7, highest[x] + 4, LETTERS[number])
