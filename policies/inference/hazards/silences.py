"""Stretches in which one ad had next to no clicks where many were due, as when its tracker or its link is broken."""

from typing import NamedTuple

from policies.counts.calendar import FOREVER, Calendar, Void
from policies.counts.evidence import Timeline
from policies.inference.cells import Cells
from policies.inference.dips import Dip, find_dips


class Silence(NamedTuple):
    ad: int  # Its column in the timeline.
    start_ms: int
    end_ms: int | None  # None while it lasts.
    impressions: float
    clicks_due: float


class Silences(NamedTuple):
    found: list[Silence]  # The oldest comes first.
    void: tuple[Void, ...]  # For each, the time to leave out. That takes in its edges.
    never_clicked: tuple[Silence, ...] = ()  # Nothing of these is left out, since they may just be very poor ads.

    @classmethod
    def of(cls, timeline: Timeline) -> "Silences":
        """Takes a timeline of clicks."""
        if not timeline.calendar:
            return cls([], ())
        cells = Cells.of(timeline)
        dips = sorted((dip for dip in find_dips(timeline, cells) if dip.is_sure), key=lambda dip: dip.cells.start)
        stopped = [dip for dip in dips if not dip.never_clicked]
        return cls(
            [_silence(dip, cells) for dip in stopped],
            tuple(void_of(dip, cells, timeline.calendar) for dip in stopped),
            tuple(_silence(dip, cells) for dip in dips if dip.never_clicked),
        )

    @property
    def silent_now(self) -> list[int]:
        return [silence.ad for silence in self.found if silence.end_ms is None]


def void_of(dip: Dip, cells: Cells, calendar: Calendar) -> Void:
    end_ms = FOREVER if dip.lasts else int(cells.ends_ms[dip.with_edges][-1])
    return Void(int(cells.starts_ms[dip.with_edges][0]), end_ms, int(calendar.ads[dip.ad]))


def _silence(dip: Dip, cells: Cells) -> Silence:
    start_ms = int(cells.starts_ms[dip.cells][0])
    end_ms = None if dip.lasts else int(cells.ends_ms[dip.cells][-1])
    return Silence(dip.ad, start_ms, end_ms, float(cells.shown[dip.ad, dip.cells].sum()), dip.clicks_due)
