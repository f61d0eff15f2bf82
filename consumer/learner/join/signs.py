"""What has lately become of each campaign's events. The ledger's lifetime totals hide both a fault and its end.

A campaign's time is cut into spans, each long enough to hold some clicks. "Lately" is the present span and the last.
"""

from typing import NamedTuple

import numpy as np

from consumer.journal.stored import Stored
from consumer.learner.join.spell import Spell
from consumer.learner.tables.columns import Arrays, Columns, Indices, Values
from consumer.learner.tables.renumbering import Renumbering
from consumer.learner.tables.state_part import Saved, StatePart

SHORTEST_SPAN_MS, LONGEST_SPAN_MS = 600_000, 86_400_000
LEAST_LOST = 100  # Records, for a fault, and of all kinds for a span to end early.
MOST_LOST = 1 / 4  # For each one that counts.
LOSSES = ("late", "unmet")  # The second are clicks that are waiting for their impression, or gave up.
TALLIES = ("joined", *LOSSES)
COLUMNS = (
    "shown_stamp",  # When an impression was last journaled,
    "shown_ms",  # and its own time.
    *(f"{when}_{name}" for when in ("last", "present") for name in ("start_ms", *TALLIES)),  # As each span began.
    *(f"{name}_since_ms" for name in LOSSES),  # The start of the first span in a row that had too many, or 0.
)


class Loss(NamedTuple):
    records: int  # Lately.
    share: float  # Of the clicks and conversions.
    since_ms: int
    counted_from_ms: int  # What "lately" is.


class SignsFacts(Stored):
    other_currency: dict[int, Spell] = {}  # By campaign number.


class Signs(StatePart):
    def __init__(self) -> None:
        self.by_campaign = Columns(0, **dict.fromkeys(COLUMNS, np.int64))
        self.other_currency: dict[int, Spell] = {}

    def fit(self, campaigns: int) -> None:
        self.by_campaign.append(campaigns - len(self.by_campaign), **dict.fromkeys(COLUMNS, 0))

    def note_impressions(self, campaigns: Indices, times_ms: Values, stamp: int) -> None:
        self.by_campaign["shown_stamp"][campaigns] = stamp
        self.by_campaign["shown_ms"][campaigns] = 0
        np.maximum.at(self.by_campaign["shown_ms"], campaigns, times_ms)

    def note_other_currency(self, campaigns: Indices, stamp: int) -> None:
        for number in campaigns.tolist():
            self.other_currency[number] = self.other_currency.get(number, Spell()).after(1, stamp)

    def restart(self, numbers: list[int], tallies: Arrays, stamp: int) -> None:
        """For campaigns that a command has changed, which may have mended them. A lasting fault soon shows again."""
        for name in LOSSES:
            self.by_campaign[f"{name}_since_ms"][numbers] = 0
        for span in ("last", "present"):
            self.by_campaign[f"{span}_start_ms"][numbers] = stamp
            for name in TALLIES:
                self.by_campaign[f"{span}_{name}"][numbers] = tallies[name][numbers]
        for number in numbers:
            self.other_currency.pop(number, None)

    def end_spans(self, tallies: Arrays, stamp: int) -> None:
        """Those that are due. It takes every campaign's lifetime totals, by the names in TALLIES."""
        table = self.by_campaign
        grown = {name: tallies[name] - table[f"present_{name}"] for name in TALLIES}
        age_ms, is_unstarted = stamp - table["present_start_ms"], table["present_start_ms"] == 0
        is_full = np.sum(list(grown.values()), axis=0) >= LEAST_LOST
        due = (age_ms >= LONGEST_SPAN_MS) | (age_ms >= SHORTEST_SPAN_MS) & is_full
        for name in LOSSES:
            since_ms, is_too_many = table[f"{name}_since_ms"], grown[name] > MOST_LOST * grown["joined"]
            since_ms[due] = (np.where(since_ms > 0, since_ms, table["present_start_ms"]) * is_too_many)[due]
        for name, now in (*tallies.items(), ("start_ms", np.full(len(table), stamp))):
            table[f"last_{name}"][due] = np.where(is_unstarted, now, table[f"present_{name}"])[due]
            table[f"present_{name}"][due] = now[due]

    def loss(self, name: str, number: int, tallies: dict[str, int]) -> Loss | None:
        """None unless too many have been lost lately. It takes the campaign's own totals."""
        own = {column: int(self.by_campaign[column][number]) for column in COLUMNS}
        lost, joined = (tallies[each] - own[f"last_{each}"] for each in (name, "joined"))
        if lost < max(LEAST_LOST, MOST_LOST * joined) or not own["present_start_ms"]:
            return None
        since_ms = own[f"{name}_since_ms"] or own["present_start_ms"]
        return Loss(lost, lost / (lost + max(joined, 0)), since_ms, own["last_start_ms"] or since_ms)

    def renumber(self, renumbering: Renumbering) -> None:
        self.by_campaign.keep(renumbering.kept_campaigns)
        self.other_currency = renumbering.of_keys(self.other_currency)

    def save(self) -> Saved:
        return Saved(SignsFacts(other_currency=self.other_currency), {name: self.by_campaign[name] for name in COLUMNS})

    def load(self, saved: Saved) -> None:
        self.other_currency = saved.facts.other_currency
        self.by_campaign.append(len(saved.arrays[COLUMNS[0]]), **saved.arrays)
