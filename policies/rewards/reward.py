"""A reward: which of a campaign's counts it is made of, and how it is named and written."""

from dataclasses import dataclass

import numpy as np

from policies.counts.evidence import Counts, Floats
from policies.counts.kinds import CLICKS, REVENUE
from policies.counts.orders import amounts_of


@dataclass(frozen=True)
class Reward:
    name: str  # In the campaigns file, and as a word in sentences.
    kind: int  # CLICKS, CONVERSIONS or REVENUE.
    events: str  # What brings it, in the plural.
    rate: str  # Its rate per impression: in a sentence,
    rate_heading: str  # on a page,
    rate_column: str  # and in the terminal.
    earns: str  # What a better ad does, with a gap for how much.
    unit: str  # After an amount of it.
    too_little: str  # What there are when no gain can be told.

    def __str__(self) -> str:
        return self.name

    @property
    def needs_conversions(self) -> bool:
        return self.kind != CLICKS

    @property
    def is_money(self) -> bool:
        return self.kind == REVENUE

    @property
    def rate_scale(self) -> int:
        """Money is shown per thousand impressions."""
        return 1000 if self.is_money else 1

    def amounts(self, counts: Counts, axis: int) -> Floats:
        """Takes exact counts, which have all five kinds along that axis."""
        return amounts_of(self.kind, np.moveaxis(counts, axis, 0))

    def rate_text(self, rate: float, places: int) -> str:
        """`places` is for a percentage."""
        if not self.is_money:
            return f"{rate:.{places}%}"
        amount = self.rate_scale * rate
        return f"{amount:.2g}" if 0.0001 <= abs(amount) < 0.01 else f"{amount:,.2f}"

    def places_for(self, amount: float) -> int:
        return 2 if self.is_money and abs(amount) < 100 else 0
