"""The parts of a history: each keeps one kind of count beside the totals by period. part.py says how to write one."""

from policies.counts.parts.absences import AbsenceCounts
from policies.counts.parts.ad_delays import AdDelays
from policies.counts.parts.days import Days
from policies.counts.parts.draws import DrawCounts
from policies.counts.parts.part import Part
from policies.counts.parts.sales import Sales
from policies.counts.parts.segments import Segments
from policies.counts.parts.slots import Slots
from policies.counts.parts.splits import Splits
from policies.counts.parts.switches import Switches

PARTS: list[type[Part]] = [
    AbsenceCounts,
    AdDelays,
    Days,
    DrawCounts,
    Sales,
    Segments,
    Slots,
    Splits,
    Switches,
]
