"""The conversions' and refunds' way into the ledger."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

from consumer.journal.inheritance import Inheritance
from consumer.journal.stored import Stored
from consumer.learner.join.ledger import Accounts, waiting_sales
from consumer.learner.tables.columns import Indices
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import Heir, Saved, StatePart


class Outcome(IntEnum):
    """Of an order that has met its impression, or a refund that has met its order."""

    COUNTED = 0
    DUPLICATE = 1
    LATE = 2
    OTHER_CURRENCY = 3


Outcomes = NDArray[np.int64]


class ConversionFacts(Stored):
    on: bool = False  # Whether the latest events came from a worker that reads conversions.
    waiting: int = 0  # These two are also in the ledger, among the clicks.
    late: int = 0
    evicted: int = 0


class SalesLedger(StatePart):
    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts
        self.facts = ConversionFacts()

    def enter(self, outcomes: Outcomes, campaigns: Indices) -> None:
        for outcome in set(outcomes.tolist()):
            self._accounts.enter(Outcome(outcome).name.lower(), campaigns[outcomes == outcome])
        self.facts.late += int(np.count_nonzero(outcomes == Outcome.LATE))

    def read(self, count: int) -> None:
        """Those that the shard's ledger did not have yet."""
        self._accounts.ledger.read += count

    def wait(self, change: int) -> None:
        self.facts.waiting += change
        self._accounts.ledger.waiting += change

    def give_up(self, outcome: str, campaigns: Indices) -> None:
        """On some that were waiting."""
        self.wait(-len(campaigns))
        self._accounts.enter(outcome, campaigns)

    def renumber(self, renumbering: Renumbering) -> None:
        """It holds nothing of any campaign."""

    def save(self) -> Saved:
        return Saved(self.facts)

    def load(self, saved: Saved) -> None:
        self.facts = saved.facts

    @classmethod
    def hand_over(cls, parts: Sequence[Self], heir: Heir, inheritance: Inheritance) -> None:
        inheritance.with_sales = any(each.facts.on for each in parts)
        if heir.takes_totals:
            inheritance.evicted_clicked = sum(each.facts.evicted for each in parts)
            inheritance.late_conversions = sum(each.facts.late for each in parts)
            left_behind = sum(each.facts.waiting for each in parts) - waiting_sales(heir.departing_ids)
            inheritance.ledger["orphan"] -= left_behind  # The ledger has given up all that waited as clicks.
            inheritance.ledger["unclicked"] += left_behind

    def inherit(self, inheritance: Inheritance) -> None:
        self.facts = ConversionFacts(
            on=inheritance.with_sales, late=inheritance.late_conversions, evicted=inheritance.evicted_clicked
        )
