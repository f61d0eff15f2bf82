"""What the search reports of each dip."""

from typing import NamedTuple


class Dip(NamedTuple):
    ad: int  # Its column in the timeline.
    cells: slice
    with_edges: slice  # A dip begins and ends within a cell, so those beside it lack some of their clicks.
    lasts: bool
    is_clear: bool  # Whether too many clicks are missing for chance.
    is_sure: bool  # And for too long to be only late.
    clicks_due: float
    others_work: bool  # Whether the other ads have shown that their clicks still came.
    others_due: float
    recovery: float  # For one that lasts: the evidence since its highest score that the clicks are back.
    never_clicked: bool = False  # The clicks are then due at the other ads' rate, and the ad may just be very poor.
