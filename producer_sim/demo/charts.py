"""The demo's charts, for the terminal and as image files."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from rich.bar import Bar
from rich.table import Table

from adbandit._errors import AdbanditError
from consumer.cli.terminal import out, say
from consumer.config.files import write_bytes
from policies.counts.evidence import Counts

MOST_ADS, LONGEST_NAME = 20, 28
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")  # Safe for colour blindness.


def label(name: str) -> str:
    """Keeps a user's name short, and out of matplotlib's maths mode. Long names often differ only in their ends."""
    half = LONGEST_NAME // 2
    short = name if len(name) <= LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"
    return short.replace("$", r"\$")


def most_shown(shown: Sequence[Sequence[float]]) -> list[int]:
    """The places of the ads that any policy shows most, in their order."""
    return sorted(np.argsort(-np.max(shown, axis=0), kind="stable")[:MOST_ADS].tolist())


def print_histogram(ads: Sequence[str], shown: Mapping[str, Sequence[float]]) -> None:
    table = Table(box=None, pad_edge=False, padding=(0, 1, 0, 0))
    table.add_column("", overflow="fold", max_width=24)
    for policy in shown:
        table.add_column(policy, justify="right")
        table.add_column("")
    top = max(max(counts) for counts in shown.values())
    width = max(4, (min(out.width, 110) - min(24, max(map(len, ads))) - 1) // len(shown) - 11)
    for at in most_shown(list(shown.values())):
        cells = [(f"{c[at]:,.0f}", Bar(top, 0, c[at], width=width, color="cyan")) for c in shown.values()]
        table.add_row(ads[at], *(cell for pair in cells for cell in pair))
    out.print(table)


def histogram(ads: Sequence[str], shown: Mapping[str, Sequence[float]], title: str) -> Figure:
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    axes, picked, width = figure.subplots(), most_shown(list(shown.values())), 0.8 / len(shown)
    for number, (policy, counts) in enumerate(shown.items()):
        places = np.arange(len(picked)) - 0.4 + (number + 0.5) * width
        axes.bar(places, [counts[at] for at in picked], width, label=policy, color=COLOURS[number % len(COLOURS)])
    names = [label(ads[at]) for at in picked]
    slanted = sum(map(len, names)) > 80
    axes.set_xticks(range(len(picked)), names, rotation=40 if slanted else 0, ha="right" if slanted else "center")
    part = f" (the {MOST_ADS} most shown of {len(ads):,})" if len(ads) > MOST_ADS else ""
    axes.set(title=title + part, ylabel="Times shown")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure


def by_segment(ads: Sequence[str], segments: Sequence[str], shown: Mapping[str, Counts], title: str) -> Figure:
    """A panel for each campaign, whose impressions have a row per segment and a column per ad."""
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    panels = figure.subplots(1, len(shown), sharey=True, squeeze=False)[0]
    for axes, (campaign, counts) in zip(panels, shown.items(), strict=True):
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        starts = shares.cumsum(axis=1) - shares
        for at, ad in enumerate(ads):
            axes.barh(segments, shares[:, at], left=starts[:, at], label=label(ad), color=COLOURS[at % len(COLOURS)])
        axes.set(title=campaign, xlim=(0, 1), xlabel="Share of impressions")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.suptitle(title)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(ads), frameon=False)
    return figure


def check_target(chart: Path) -> None:
    """Before any work is done."""
    if not chart.parent.is_dir():
        raise AdbanditError(f"Cannot write {chart}: there is no folder {chart.parent}.")
    if _format(chart) not in FigureCanvasBase.get_supported_filetypes():
        raise AdbanditError(f"Cannot write {chart}: end its name with .png, .svg or .pdf.")


def save(figure: Figure, chart: Path) -> None:
    try:
        figure.savefig(image := io.BytesIO(), format=_format(chart), dpi=130)
    except (OSError, RuntimeError, ValueError) as error:
        raise AdbanditError(f"Cannot write {chart}: {error}") from error
    write_bytes(chart, image.getvalue())
    say(f"\nThe chart is in {chart}")


def _format(chart: Path) -> str:
    return chart.suffix[1:].lower() or "png"
