"""What can be read of the ads in a history's pool without opening its shelf."""

from typing import NamedTuple

import numpy as np

from policies.counts.churn.shelf import Shelf
from policies.counts.evidence import Flags
from policies.counts.parts.absences import AbsenceCounts
from policies.counts.parts.days import Dated, Days
from policies.counts.parts.switches import Switches

POOL_NAME = ""  # No ad has it.


class Former(NamedTuple):
    """Its parts are the history's own, in which an ad is given by its place."""

    shelf: Shelf
    days: Days
    switches: Switches | None
    absences: AbsenceCounts | None

    @property
    def pool(self) -> int:
        """The column of all these ads together."""
        return self.shelf.pool

    @property
    def is_pooled(self) -> Flags:
        """By place."""
        return self.shelf.is_pooled(np.arange(self.shelf.ads))

    def held_out_hours(self) -> Dated:
        """Of all the ads, by place."""
        return self.days.hourly(table=self.days.held_out)
