"""Turns a visitor's context into the rule for their segment, as docs/drawing.md describes."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from math import isfinite
from numbers import Integral
from operator import add, itemgetter
from typing import Any

from adbandit._rule import Rule

LONGEST_VALUE = 256
SURROGATE = re.compile("[\ud800-\udfff]")  # UTF-8 has none.

Values = tuple[str | None, ...]  # Of the features that matter.


def as_text(value: Any) -> str | None:
    """A feature's value, in the client and in events alike. None stands for one that is missing."""
    if isinstance(value, str):
        usable = 0 < len(value) <= LONGEST_VALUE and (value.isascii() or not SURROGATE.search(value))
        return str.__str__(value) if usable else None
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Integral):
        return str(int(value)) if abs(int(value)) < 2**128 else None
    if isinstance(value, float | Decimal) and isfinite(number := float(value)):
        return as_text(int(number)) if number.is_integer() else repr(number)
    return as_text(value.item()) if getattr(value, "shape", None) == () and value.dtype.kind in "bf" else None  # numpy


class Segments:
    def __init__(self, published: Mapping[str, Any], overall: Rule) -> None:
        """Raises ValueError, TypeError or KeyError if it is not a `context` for these ads."""
        self._ads, self._overall = published["ads"], overall
        self._fixed = {ad: float(weight) for ad, weight in published["fixed"].items()}
        self._free = [ad for ad in self._ads if ad not in self._fixed]
        if not self._free or overall.shares.keys() != {*self._ads, *self._fixed} or min(published["deviations"]) <= 0:
            raise ValueError
        self._floors = {ad: float(floor) for ad, floor in zip(self._ads, published["floors"], strict=True) if floor}
        self._even_share = float(published["even_share"])

        def row(means: list[int], deviations: list[int]) -> list[complex]:
            """A mean and a variance are one complex number, so that one addition serves both."""
            by_ad = zip(self._ads, means, deviations, strict=True)
            return [complex(mean, deviation * deviation) for _, mean, deviation in by_ad]

        self._main = row(published["means"], published["deviations"])
        self._features = sorted({feature for term in published["terms"] for feature in term["features"]})
        self._terms = [
            (
                itemgetter(*map(self._features.index, term["features"])),
                {(*values,) if len(values) > 1 else values[0]: row(*numbers) for values, *numbers in term["rows"]},
            )
            for term in published["terms"]
        ]

    def values_in(self, context: Mapping[str, Any]) -> Values:
        return tuple([each if type(each) is str else as_text(each) for each in map(context.get, self._features)])

    def rule_for(self, values: Values) -> Rule | None:
        """None if nothing is known of these values."""
        rows = [row for key, by_values in self._terms if (row := by_values.get(key(values)))]
        if not rows:
            return None
        totals: Iterable[complex] = self._main
        for row in rows:
            totals = map(add, totals, row)
        means, variances, overall, fixed = {}, {}, self._overall, self._fixed
        for ad, total in zip(self._ads, totals):  # noqa: B905 - The lengths were checked, and `strict` takes time.
            means[ad], variances[ad] = total.real, total.imag
        rule = Rule({}, means, variances, overall.doubts, self._even_share, fixed, self._floors, overall.caps, fixed)
        rule.shares = rule.by_belief(self._free, 1 - sum(fixed.values())) | fixed
        return rule
