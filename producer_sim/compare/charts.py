"""The charts of `compare`'s report."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from markupsafe import Markup

from consumer.pages.charts.canvas import BOTTOM, TOP, Canvas, round_levels

MOST_ADS, LONGEST_NAME, COLOURS = 20, 28, 6
WIDTH, LINES_HEIGHT, ROW_HEIGHT, BAR_HEIGHT = 640, 280, 22, 6  # In pixels.


def short(name: str) -> str:
    """Long names often differ only in their ends."""
    half = LONGEST_NAME // 2
    return name if len(name) <= LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def most_shown(shown: Sequence[Sequence[float]]) -> list[int]:
    """The places of the ads that any policy shows most, in their order."""
    return sorted(np.argsort(-np.max(shown, axis=0), kind="stable")[:MOST_ADS].tolist())


def rates(title: str, ads: Mapping[str, tuple[float, float, float]], winner: str | None, is_revenue: bool) -> Markup:
    """Each ad has a rate and the two ends of its interval. The best come first."""
    names = list(ads)[:MOST_ADS]
    label = (lambda rate: _plain(1000 * rate)) if is_revenue else (lambda rate: f"{_plain(100 * rate)}%")
    canvas = _rows(title, names, ROW_HEIGHT, [figure for name in names for figure in ads[name]], label)
    for row, name in enumerate(names):
        rate, low, high = ads[name]
        colour = "color-0" if name == winner else "color-5"
        canvas.line(f"span {colour}", [(low, row), (high, row)])
        canvas.shape("circle", f"point {colour}", cx=canvas.x(rate), cy=canvas.y(row), r=4)
    return canvas.svg()


def regret(title: str, rounds: Sequence[int], curves: Mapping[str, Sequence[float]]) -> Markup:
    """A line for each policy."""
    figures = [figure for curve in curves.values() for figure in curve]
    levels = round_levels(min(figures), max(figures))
    canvas = Canvas(
        title,
        (WIDTH, LINES_HEIGHT),
        x_range=(0, rounds[-1]),
        y_range=(levels[0], levels[-1]),
        x_labels={tick: _plain(tick) for tick in round_levels(0, rounds[-1]) if tick <= rounds[-1]},
        y_labels={level: _plain(level) for level in levels},
        kind="wide",
    )
    canvas.grid(across=levels)
    for number, curve in enumerate(curves.values()):
        canvas.line(f"line color-{number % COLOURS}", [(0, 0), *zip(rounds, curve, strict=True)])
    return canvas.svg()


def times_shown(title: str, ads: Sequence[str], shown: Mapping[str, Sequence[float]]) -> Markup:
    """A row for each ad, with a bar for each policy."""
    picked, bars_height = most_shown(list(shown.values())), BAR_HEIGHT * len(shown)
    figures = [max(counts) for counts in shown.values()]
    canvas = _rows(title, [ads[at] for at in picked], bars_height + 10, figures, _plain)
    for number, (policy, counts) in enumerate(shown.items()):
        for row, at in enumerate(picked):
            canvas.shape(
                "rect",
                f"bar color-{number % COLOURS}",
                tooltip=f"{policy}: {counts[at]:,.0f}",
                x=canvas.x(0),
                y=canvas.y(row) - bars_height / 2 + number * BAR_HEIGHT,
                width=canvas.x(counts[at]) - canvas.x(0),
                height=BAR_HEIGHT - 1,
            )
    return canvas.svg()


def _rows(
    title: str, names: Sequence[str], row_height: int, figures: Sequence[float], label: Callable[[float], str]
) -> Canvas:
    """The rows are numbered from the top, and the figures run to the right."""
    levels = round_levels(min(figures), max(figures))
    canvas = Canvas(
        title,
        (WIDTH, TOP + row_height * len(names) + BOTTOM),
        x_range=(levels[0], levels[-1]),
        y_range=(len(names) - 0.5, -0.5),
        x_labels={level: label(level) for level in levels},
        y_labels=dict(enumerate(map(short, names))),
        kind="wide",
    )
    canvas.grid(upright=levels)
    return canvas


def _plain(figure: float) -> str:
    return f"{figure:,.10g}"
