"""How both commands print."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

NARROWEST_NAME = 8

# Markup is off: names come from users.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(text: str) -> None:
    out.print(text, soft_wrap=True)


def note(text: str) -> None:
    err.print(text, soft_wrap=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1, one_line: bool = False
) -> None:
    """With `one_line`, text that does not fit is cut short. Otherwise a table too wide for its figures becomes two."""
    rows = list(rows)
    if not one_line and len(headers) > text_columns + 2 and not _fits([headers, *rows], text_columns):
        middle = (len(headers) + text_columns + 1) // 2
        for half, gap in ((slice(text_columns, middle), "\n"), (slice(middle, None), "")):
            own_headers, *own_rows = ([*row[:text_columns], *row[half]] for row in (headers, *rows))
            print_table(own_headers, own_rows, text_columns)
            out.print(end=gap)
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, header in enumerate(headers):
        is_text = number < text_columns
        table.add_column(header, justify="left" if is_text else "right", overflow="ellipsis" if one_line else "fold")
        table.columns[-1].no_wrap = one_line
    if one_line:  # Names give way to figures.
        figures = [max(map(len, column)) + 3 for column in zip(headers, *rows, strict=True)][text_columns:]
        for column in table.columns[:text_columns]:
            column.max_width = max(NARROWEST_NAME, (out.width - sum(figures)) // text_columns)
    for row in rows:
        table.add_row(*row)
    out.print(table)


def _fits(lines: Sequence[Sequence[str]], text_columns: int) -> bool:
    """Whether every figure stays whole. Rich narrows the widest columns first, and puts three spaces between two."""
    longest = max(len(word) for line in lines for word in " ".join(line[text_columns:]).split(" "))
    widths = [min(longest, max(map(len, column))) for column in zip(*lines, strict=False)]
    return sum(widths) + 3 * (len(widths) - 1) <= out.width
