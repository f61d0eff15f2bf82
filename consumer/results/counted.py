"""Exact counts, as users are shown them."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

from adbandit._money import as_decimal
from policies.counts.evidence import Counts
from policies.counts.orders import exact_micros


class Counted(NamedTuple):
    impressions: int = 0
    clicks: int = 0
    conversions: int = 0
    revenue: Decimal = Decimal(0)

    @classmethod
    def of(cls, impressions: int, clicks: int, conversions: int, units: int, millionths: int) -> "Counted":
        return cls(impressions, clicks, conversions, as_decimal(exact_micros(units, millionths)))


def by_ad(ads: Sequence[str], totals: Counts) -> dict[str, Counted]:
    """Takes a history's totals, and leaves out the ads that have none."""
    return {ad: Counted.of(*row) for ad, row in zip(ads, totals.T.tolist(), strict=True) if any(row)}


def total(counts: Iterable[Counted]) -> Counted:
    return Counted._make(map(sum, zip(Counted(), *counts, strict=True)))
