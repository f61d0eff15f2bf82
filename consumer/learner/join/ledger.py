"""What became of every record read, and how long the counted clicks took."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from consumer.journal.inheritance import Inheritance
from consumer.journal.rows import Kind, Rows, is_of
from consumer.journal.stored import Stored
from consumer.learner.campaigns.catalog import Catalog
from consumer.learner.tables.columns import Arrays, Columns, Indices
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import Heir, Saved, StatePart
from policies.counts.evidence import Counts

OF_CONVERSIONS = ("unclicked", "other_currency", "unattributed", "no_order")
RARE = ("unattributed", "no_order", "shared")
BY_CAMPAIGN = ("counted", "duplicate", "late", "orphan", "undeclared", *OF_CONVERSIONS)
DELAY_BOUNDS_SECONDS = (1, 5, 15, 60, 300, 900, 1800, 3600, 21_600, 86_400)


@dataclass
class Ledger:
    """`read` always equals the sum of the rest."""

    read: int = 0
    counted: int = 0
    duplicate: int = 0
    late: int = 0
    orphan: int = 0
    waiting: int = 0
    undeclared: int = 0
    ignored: int = 0
    invalid: int = 0
    unclicked: int = 0
    other_currency: int = 0
    unattributed: int = 0
    no_order: int = 0
    shared: int = 0  # It names no campaign, and may count in any number. Only shard 0 has these.

    def __add__(self, other: "Ledger") -> "Ledger":
        return Ledger(**{name: count + getattr(other, name) for name, count in asdict(self).items()})


class Accounts(StatePart):
    """The shard's ledger, and each campaign's part of it. A campaign's waiting clicks are counted when asked for."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.ledger = Ledger()
        self._by_campaign = Columns(0, **dict.fromkeys(BY_CAMPAIGN, np.int64))

    def fit(self) -> None:
        """Makes room for the campaigns that the catalog has gained."""
        self._by_campaign.append(len(self._catalog.by_number) - len(self._by_campaign), **dict.fromkeys(BY_CAMPAIGN, 0))

    def enter(self, outcome: str, campaigns: Indices) -> None:
        """One record for each entry."""
        if len(campaigns):
            setattr(self.ledger, outcome, getattr(self.ledger, outcome) + len(campaigns))
            np.add.at(self._by_campaign[outcome], campaigns, 1)

    def enter_shared(self, records: int) -> None:
        self.ledger.read += records
        self.ledger.shared += records

    def move(self, campaign: int, records: int, old: str, new: str) -> None:
        for outcome, change in ((old, -records), (new, records)):
            setattr(self.ledger, outcome, getattr(self.ledger, outcome) + change)
            self._by_campaign[outcome][campaign] += change

    def of(self, campaign: int) -> dict[str, int]:
        return {outcome: int(self._by_campaign[outcome][campaign]) for outcome in BY_CAMPAIGN}

    def set(self, campaign: int, outcomes: dict[str, int]) -> None:
        """Leaves the shard's ledger as it is."""
        for outcome in BY_CAMPAIGN:
            self._by_campaign[outcome][campaign] = outcomes.get(outcome, 0)

    def by_outcome(self) -> Arrays:
        """Each has an entry for every campaign."""
        return {outcome: self._by_campaign[outcome] for outcome in BY_CAMPAIGN}

    def renumber(self, renumbering: Renumbering) -> None:
        """The shard's ledger keeps the records of the deleted campaigns."""
        self._by_campaign.keep(renumbering.kept_campaigns)

    def save(self) -> Saved:
        return Saved(self.ledger, self.by_outcome())

    def load(self, saved: Saved) -> None:
        self.ledger = saved.facts
        self.fit()
        for outcome, counts in saved.arrays.items():
            self._by_campaign[outcome][: len(counts)] = counts

    @classmethod
    def hand_over(cls, parts: Sequence[Self], heir: Heir, inheritance: Inheritance) -> None:
        """Waiting events enter the new ledger as their ids arrive. Those left behind are given up, here as orphans."""
        for accounts in parts:
            for name in heir.campaigns & accounts._catalog.campaigns.keys():
                inheritance.outcomes[name] = accounts.of(accounts._catalog.campaigns[name].number)
        if heir.takes_totals:
            ledger = sum((accounts.ledger for accounts in parts), Ledger())
            arriving = int(is_of(heir.departing_ids, Kind.CLICK).sum()) + waiting_sales(heir.departing_ids)
            ledger.read -= arriving
            ledger.orphan += ledger.waiting - arriving
            inheritance.ledger = asdict(ledger) | {"waiting": 0}

    def inherit(self, inheritance: Inheritance) -> None:
        self.ledger = Ledger(**inheritance.ledger)
        for name, outcomes in inheritance.outcomes.items():
            self.set(self._catalog.campaigns[name].number, outcomes)


class DelayHistogram(Stored):
    counts: list[int] = [0] * (len(DELAY_BOUNDS_SECONDS) + 1)  # Up to each bound, and above the last.
    total_ms: int = 0

    def add(self, delays_ms: Counts) -> None:
        buckets = np.searchsorted(DELAY_BOUNDS_SECONDS, delays_ms / 1000)
        self.counts = (np.bincount(buckets, minlength=len(self.counts)) + self.counts).tolist()
        self.total_ms += int(delays_ms.sum())


def waiting_sales(departing: Rows) -> int:
    """How many of these ids are conversions or refunds that a shard's ledger has as waiting."""
    is_waiting = is_of(departing, Kind.CONVERSION, Kind.CUSTOMER_ORDER, Kind.REFUND) & (departing["flag"] == 0)
    return int(is_waiting.sum())


def as_shown(outcomes: dict[str, int], with_sales: bool) -> dict[str, int]:
    """An outcome that has never occurred is left out, if it takes a feature that the app may not use."""
    hidden = RARE if with_sales else (*OF_CONVERSIONS, *RARE)
    return {name: count for name, count in outcomes.items() if count or name not in hidden}
