"""Lines by day, as SVG that the page's own style sheet dresses. No user's text goes into it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Any
from xml.etree.ElementTree import Element, tostring

import numpy as np
import pygal
from markupsafe import Markup
from pygal.etree import etree
from pygal.style import Style

from consumer.pages import formats
from policies.counts.evidence import Floats

etree.to_etree()  # Otherwise it takes lxml wherever that is installed.
LETTERS = "ABCDEF"
WIDTH, HEIGHT, MOST_TICKS, MOST_DOTTED_DAYS, LABEL_GAP = 440, 250, 5, 14, 13


@dataclass(frozen=True)
class Plot:
    title: str
    days: Sequence[date]
    values: Floats  # By day and line. NaN is a gap.
    label: Callable[[float], str]
    marks: Mapping[date, str]  # The numbers of the changes made on each day.
    of_ads: bool = True

    def svg(self) -> Markup:
        first, last = self.days[0].toordinal(), self.days[-1].toordinal()
        ends = [first, last, *(day.toordinal() for day in self.marks)]
        start, end = min(ends), max(ends)
        levels = _levels(np.nanmin(self.values, initial=0), np.nanmax(self.values, initial=0))
        ticks = map(date.fromordinal, range(start, end + 1, (end - start) // MOST_TICKS + 1))
        spare = 0.5 * (start == end)
        chart = _Lines(
            self,
            width=WIDTH,
            height=HEIGHT,
            margin=4,
            margin_top=22,
            margin_right=28,
            css=[],
            js=[],
            show_legend=False,
            show_dots=False,
            allow_interruptions=True,
            truncate_label=-1,
            style=Style(label_font_size=12, major_label_font_size=12),
            range=(levels[0], levels[-1]),
            xrange=(start - spare, end + spare),
        )
        chart.y_labels = [{"value": level, "label": self.label(level)} for level in levels]
        chart.x_labels = [{"value": day.toordinal(), "label": f"{day.day} {day:%b}"} for day in ticks]
        for points in self.lines():
            chart.add("", points)
        root = chart.render_tree()
        for parent in list(root.iter()):
            parent[:] = filter(_is_drawing, parent)
        root.attrib = {"viewBox": f"0 0 {WIDTH} {HEIGHT}", "role": "img", "aria-label": self.title}
        root.set("class", "chart" if self.of_ads else "chart total")
        return Markup(tostring(root, encoding="unicode"))

    def in_words(self, day: date, values: list[float]) -> str:
        """What the pointer shows."""
        names = [f"{letter}: " for letter in LETTERS] if self.of_ads else [""]
        own = (name + self.label(y) for name, y in zip(names, values, strict=False) if not math.isnan(y))
        return "\n".join([formats.day(day), *own])

    def lines(self) -> list[list[tuple[int, float | None]]]:
        """A day without counts breaks each line."""
        days = [day.toordinal() for day in self.days]
        gaps = [(before + 1, None) for before, after in pairwise(days) if after > before + 1]
        return [
            sorted([*gaps, *((day, None if math.isnan(y) else y) for day, y in zip(days, column, strict=True))])
            for column in self.values.T.tolist()
        ]


class _Lines(pygal.XY):  # type: ignore[misc]
    """Adds the changes, tooltips, a letter at the end of each line, and dots where a line would not show."""

    def __init__(self, plot: Plot, **config: Any) -> None:
        super().__init__(**config)
        self._own = plot

    def _plot(self) -> None:
        plot, taken = self._own, -math.inf
        for day, numbers in sorted(plot.marks.items()):
            x = self.view.x(day.toordinal())
            self._place("path", "mark", d=f"M{x:.1f} -4V{self.view.height:.1f}")
            if x - 4 * len(numbers) > taken:
                self._place("text", "mark-number", x=x, y=-8).text, taken = numbers, x + 4 * len(numbers)
        super()._plot()
        width = self.view.x(plot.days[0].toordinal() + 1) - self.view.x(plot.days[0].toordinal())
        for day, values in zip(plot.days, plot.values.tolist(), strict=True):
            left = max(0, self.view.x(day.toordinal()) - width / 2)
            right = min(self.view.width, self.view.x(day.toordinal()) + width / 2)
            column = self._place("rect", "day", x=left, width=right - left, height=self.view.height)
            self.svg.node(column, "title").text = plot.in_words(day, values)
        ends = []
        for number, points in enumerate(plot.lines()):
            known = [False, *(y is not None for _, y in points), False]
            for at, point in enumerate(points):
                if known[at + 1] and (len(plot.days) <= MOST_DOTTED_DAYS or not (known[at] or known[at + 2])):
                    x, y = self.view(point)
                    self._place("circle", f"point color-{number}", cx=x, cy=y, r=3)
            if plot.of_ads and (drawn := [point for point in points if point[1] is not None]):
                ends.append((*self.view(drawn[-1]), number))
        floors: dict[float, float] = {}
        for x, y, number in sorted(ends, reverse=True):
            floors[x] = min(y, floors.get(x, math.inf) - LABEL_GAP)
            self._place("text", f"letter color-{number}", x=x + 7, y=floors[x] + 4).text = LETTERS[number]

    def _place(self, tag: str, kind: str, **attributes: Any) -> Any:
        return self.svg.node(self.nodes["plot"], tag, class_=kind, **attributes)


def _is_drawing(node: Element) -> bool:
    """Pygal also adds comments, a style sheet and a tooltip for its script, which the content policy forbids."""
    return isinstance(node.tag, str) and node.tag != "defs" and "style" not in node.attrib and node.text != "Pygal"


def _levels(low: float, high: float) -> list[float]:
    """Round values for the grid, from zero or below."""
    reach = (high - low or 1) / 4
    power = 10.0 ** math.floor(math.log10(reach))
    step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= reach * 0.999)
    return [step * level for level in range(math.floor(low / step), max(1, math.ceil(high / step - 1e-9)) + 1)]
