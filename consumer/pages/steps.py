"""The steps in which a chart or a table goes through time: days, hours, or something shorter."""

from dataclasses import dataclass

from consumer.pages import formats
from policies.counts.zone import DAY_MS, HOUR_MS, Zone

MINUTE_MS = 60_000


@dataclass(frozen=True)
class Step:
    length_ms: int  # A day is longer or shorter than this when the clocks change.
    zone: Zone

    @property
    def is_day(self) -> bool:
        return self.length_ms == DAY_MS

    @property
    def name(self) -> str:
        """As it follows "each"."""
        if self.length_ms < MINUTE_MS:
            return f"{self.length_ms // 1000} seconds"
        names = {DAY_MS: "day", HOUR_MS: "hour", MINUTE_MS: "minute"}
        return names.get(self.length_ms, f"{self.length_ms // MINUTE_MS} minutes")

    @property
    def heading(self) -> str:
        return f"Every {self.name}" if self.length_ms < HOUR_MS else f"By {self.name}"

    def end_ms(self, start_ms: int) -> int:
        if self.is_day:
            return self.zone.start_ms(self.zone.day_of(start_ms) + 1)
        return start_ms + self.length_ms

    def label(self, start_ms: int) -> str:
        """The zone's abbreviation tells apart the two hours that have one name when the clocks go back."""
        if self.is_day:
            return formats.day(formats.day_of(start_ms, self.zone))
        return formats.moment(start_ms, self.zone, seconds=self.length_ms < MINUTE_MS)
