"""Events in the form in which a history takes them, so that they can be divided up and kept for later."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from policies.counts.compressed import Arrays
from policies.counts.evidence import Counts, Flags, Floats
from policies.counts.history import History
from policies.counts.orders import Orders
from policies.counts.parts.days import Days
from policies.counts.parts.part import Codes, Missing
from policies.counts.tags import Tags
from policies.counts.zone import Zone

PLAIN_COLUMNS = ("ads", "shown_ms", "delays_ms", "micros", "groups", "marks", "repeats")


class Batch(NamedTuple):
    """Either impressions and clicks, or conversions. A column that would be all zero is left out."""

    columns: Arrays
    zone: Zone
    missing_ads: tuple[int, ...] = ()  # What the columns of `missing` stand for.

    @classmethod
    def of(
        cls,
        zone: Zone,
        missing: Missing | None,
        orders: Orders | None = None,
        **given: Counts | Floats | Tags | Codes | None,
    ) -> "Batch":
        columns: dict[str, NDArray[Any]] = {
            name: column
            for name, column in given.items()
            if column is not None and (name in PLAIN_COLUMNS or column.any())
        }
        if orders:
            columns |= {"micros": orders.micros, "groups": orders.groups}
        if orders and orders.marks is not None and orders.marks.any():
            columns["marks"] = orders.marks
        if not missing:
            return cls(columns, zone)
        columns |= {"missing": missing.flags, "unlisted": missing.unlisted}
        return cls(columns, zone, tuple(missing.ads.tolist()))

    @property
    def size(self) -> int:
        return len(self.columns["ads"])

    @property
    def hours_ms(self) -> Counts:
        """The start of each event's hour, which is that of its impression."""
        return self.zone.hour_starts_ms(self.columns["shown_ms"])

    @property
    def every_ad(self) -> Counts:
        """That of each event, and then those that may have been missing."""
        return np.concatenate([self.columns["ads"], np.array(self.missing_ads, np.int64)])

    @property
    def form(self) -> object:
        """Batches of one form can be joined."""
        return tuple(self.columns), self.zone, self.missing_ads

    def pick(self, chosen: Flags) -> "Batch":
        return self._replace(columns={name: column[chosen] for name, column in self.columns.items()})

    def plain(self) -> "Batch":
        """With no more than the counts need."""
        return Batch({name: column for name, column in self.columns.items() if name in PLAIN_COLUMNS}, self.zone)

    def add_to(self, history: History) -> None:
        """As to a plain history, which then has this batch's zone."""
        columns, missing = self.columns, None
        if history.days.zone != self.zone:
            history.with_part(Days).zone = self.zone
        if "missing" in columns:
            missing = Missing(columns["missing"], np.array(self.missing_ads, np.int64), columns["unlisted"])
        events = columns["ads"], columns["shown_ms"], columns["delays_ms"]
        tags, codes = columns.get("tags"), columns.get("codes")
        if "micros" in columns:
            tags = np.zeros(self.size, np.uint16) if tags is None else tags
            orders = Orders(columns["micros"], columns["groups"], columns.get("marks"))
            History.add_orders(history, *events, orders, tags, codes, missing)
        else:
            History.add(history, *events, columns.get("repeats"), tags, codes, missing, columns.get("chances"))


def joined(batches: list[Batch]) -> list[Batch]:
    """As few as hold the same events."""
    by_form: dict[object, list[Batch]] = {}
    for batch in batches:
        by_form.setdefault(batch.form, []).append(batch)
    return [_concatenated(alike) for alike in by_form.values()]


def _concatenated(alike: list[Batch]) -> Batch:
    columns = {name: np.concatenate([batch.columns[name] for batch in alike]) for name in alike[0].columns}
    return alike[0]._replace(columns=columns)
