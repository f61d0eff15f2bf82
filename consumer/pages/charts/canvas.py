"""What every chart is drawn on: two scales, their axes, and shapes. Text that is added stays text."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from markupsafe import Markup
from rich.cells import cell_len

CHARACTER_WIDTH = 7.5  # In pixels, at the largest size that the style sheet gives a chart's text.
TOP, RIGHT, BOTTOM, LABEL_GAP = 22, 30, 24, 6

Point = tuple[float, float]


class Scale(NamedTuple):
    """From values to pixels."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        return self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start)


class Canvas:
    def __init__(
        self,
        title: str,
        size: tuple[int, int],
        x_range: tuple[float, float],
        y_range: tuple[float, float],
        x_labels: Mapping[float, str],
        y_labels: Mapping[float, str],
        kind: str = "",
    ) -> None:
        """Each range runs from the bottom left corner. `kind` is a further class for the style sheet."""
        width, height = size
        left = LABEL_GAP + CHARACTER_WIDTH * (1 + max([2, *map(cell_len, y_labels.values())]))
        self.x = Scale(*x_range, left, width - RIGHT)
        self.y = Scale(*y_range, height - BOTTOM, TOP)
        described = {"class": f"chart {kind}".strip(), "role": "img", "aria-label": title}
        self._root = Element("svg", described, viewBox=f"0 0 {width} {height}")
        for value, label in x_labels.items():
            self.text("x-label", self.x(value), height - LABEL_GAP, label)
        for value, label in y_labels.items():
            self.text("y-label", left - LABEL_GAP, self.y(value) + 4, label)

    def shape(self, tag: str, kind: str, tooltip: str = "", **pixels: float) -> Element:
        shape = SubElement(self._root, tag, {"class": kind} | {name: f"{at:.1f}" for name, at in pixels.items()})
        if tooltip:
            SubElement(shape, "title").text = tooltip
        return shape

    def text(self, kind: str, x: float, y: float, text: str) -> None:
        self.shape("text", kind, x=x, y=y).text = text

    def line(self, kind: str, points: Iterable[Point]) -> None:
        """The points are values, not pixels. One whose y is NaN makes a gap."""
        steps, command = [], "M"
        for x, y in points:
            if not math.isnan(y):
                steps.append(f"{command}{self.x(x):.1f} {self.y(y):.1f}")
            command = "M" if math.isnan(y) else "L"
        self.shape("path", kind).set("d", "".join(steps))

    def grid(self, across: Iterable[float] = (), upright: Iterable[float] = ()) -> None:
        for y in across:
            self.line("guide", [(self.x.low, y), (self.x.high, y)])
        for x in upright:
            self.line("guide", [(x, self.y.low), (x, self.y.high)])

    def svg(self) -> Markup:
        return Markup(tostring(self._root, encoding="unicode"))


def round_levels(low: float, high: float) -> list[float]:
    """About five round values that take in both, and zero."""
    low, high = min(low, 0), max(high, 0)
    reach = (high - low or 1) / 4
    power = 10.0 ** math.floor(math.log10(reach))
    step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= reach * 0.999)
    return [step * level for level in range(math.floor(low / step), max(1, math.ceil(high / step - 1e-9)) + 1)]
