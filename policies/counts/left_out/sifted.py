"""A campaign's history, with the events that must not be learned from kept apart.

As a history it holds only what the weights and the answers use. Three kinds of event count, but are not used: those
from after the campaign's end, those of excluded hours, and those beyond what one visitor may weigh, which come with the
tag SURPLUS.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from policies.counts.batch import Batch
from policies.counts.evidence import Counts, Flags, Floats
from policies.counts.history import History
from policies.counts.keyed import KeyedCounts
from policies.counts.kinds import IMPRESSIONS
from policies.counts.left_out.after_end import NO_END, AfterEnd
from policies.counts.left_out.hour_log import HourLog
from policies.counts.orders import Orders
from policies.counts.packing import arrays_of, history_from
from policies.counts.parts.days import LEAST_DAYS_BY_HOUR, Days
from policies.counts.parts.part import Codes, Missing
from policies.counts.parts.sales import Sales
from policies.counts.recoding import Moves, changes_nothing, pool_values, recode_values
from policies.counts.tables import grown
from policies.counts.tags import Tags, is_surplus
from policies.counts.zone import DAY_MS, HOUR_MS, QUARTER_MS

EXCLUDED, SURPLUS, AFTER_END = "excluded", "surplus", "after_end"
KEPT_MS = LEAST_DAYS_BY_HOUR * DAY_MS - HOUR_MS  # For so long an hour can be excluded.

Stretch = tuple[int, int]  # It holds the hours that start from its first time, and before its second.


def merged(stretches: Sequence[Stretch]) -> list[Stretch]:
    """In order, and with a gap after each."""
    result: list[Stretch] = []
    for start_ms, end_ms in sorted(stretches):
        if result and start_ms <= result[-1][1]:
            result[-1] = result[-1][0], max(end_ms, result[-1][1])
        else:
            result.append((start_ms, end_ms))
    return result


def within(stretches: Sequence[Stretch], hours_ms: Counts) -> Flags:
    """The stretches must be merged."""
    return np.array(stretches, np.int64).ravel().searchsorted(hours_ms, "right") % 2 == 1


@dataclass
class SiftedHistory(History):
    stretches: list[Stretch] = field(default_factory=list)  # Those that are excluded, merged.
    end: AfterEnd = NO_END
    apart: dict[str, History] = field(default_factory=dict)  # By the reason, and with nothing but the counts.
    recent_log: HourLog = field(default_factory=HourLog)  # Of the hours that are used.
    excluded_log: HourLog = field(default_factory=HourLog)  # It never expires, so that an exclusion can be undone.

    def add(
        self,
        ads: Counts,
        shown_ms: Counts,
        delays_ms: Counts,
        repeats: Counts | None = None,
        tags: Tags | None = None,
        codes: Codes | None = None,
        missing: Missing | None = None,
        chances: Floats | None = None,
    ) -> None:
        events = {"ads": ads, "shown_ms": shown_ms, "delays_ms": delays_ms, "repeats": repeats}
        self._sift(Batch.of(self.days.zone, missing, None, **events, tags=tags, codes=codes, chances=chances))

    def add_orders(
        self,
        ads: Counts,
        shown_ms: Counts,
        delays_ms: Counts,
        orders: Orders,
        tags: Tags,
        codes: Codes | None = None,
        missing: Missing | None = None,
    ) -> None:
        events = {"ads": ads, "shown_ms": shown_ms, "delays_ms": delays_ms}
        self._sift(Batch.of(self.days.zone, missing, orders, **events, tags=tags, codes=codes))

    def _sift(self, batch: Batch) -> None:
        if self.end != NO_END and (after_end := self.end.holds(batch.columns["shown_ms"])).any():
            self._set_apart(AFTER_END, batch.pick(after_end))
            batch = batch.pick(~after_end)
        if "tags" in batch.columns and (surplus := is_surplus(batch.columns["tags"])).any():
            self._set_apart(SURPLUS, batch.pick(surplus))
            batch = batch.pick(~surplus)
        if self.stretches and (excluded := within(self.stretches, batch.hours_ms)).any():
            self._set_apart(EXCLUDED, batch.pick(excluded))
            self.excluded_log.add(batch.pick(excluded), self.periods, oldest_ms=0)
            batch = batch.pick(~excluded)
        if batch.size:
            batch.add_to(self)
            self.recent_log.add(batch, self.periods, self.oldest_kept_ms)

    def _set_apart(self, reason: str, batch: Batch) -> None:
        if reason not in self.apart:
            self.apart[reason] = History()
            if self.shelf:
                self.apart[reason].keep_columns(self.kept, self.ads)
        part = self.apart[reason]
        batch.plain().add_to(part)
        _keep_only_counts(part)
        self.widen(part.ads)

    def keep_columns(self, places: Counts, ads: int) -> None:
        super().keep_columns(places, ads)
        for part in self.apart.values():
            part.keep_columns(places, ads)

    @property
    def oldest_kept_ms(self) -> int:
        return int(self.latest[0]) - KEPT_MS

    def used(self) -> History:
        """It shares this one's tables."""
        return History(**_plain_fields(self))

    def copy_without_logs(self) -> "SiftedHistory":
        """For reading, while this one goes on."""
        return deepcopy(replace(self, recent_log=HourLog(), excluded_log=HourLog()))

    def counted(self, after_end: bool = True) -> History:
        """Every event, whether it is used or not. It may share this one's tables."""
        whole = self.used()
        for reason, part in self.apart.items():
            if after_end or reason != AFTER_END:
                whole = whole.plus(part)
        if whole.days.zone != self.days.zone:
            whole.days.zone = self.days.zone
        return whole

    def totals_apart(self, reason: str) -> Counts:
        """By kind of count and ad."""
        part = self.apart.get(reason) or History()
        return grown(part.totals(), (0, self.ads))

    def counted_totals(self) -> Counts:
        """By kind of count and ad."""
        return self.totals() + sum(map(self.totals_apart, self.apart))

    def excludable_from_ms(self) -> int | None:
        """The start of the earliest hour that can be excluded, or None if all that it uses can."""
        first_logged_ms = self.recent_log.first_hour_ms
        first_ms = max(self.oldest_kept_ms, int(self.latest[-1]) + 1 if first_logged_ms is None else first_logged_ms)
        hours_since = self.days.hourly(first_ms + QUARTER_MS - 1)
        if hours_since.counts[:, IMPRESSIONS].sum() == self.counts[:, IMPRESSIONS].sum():
            return None
        return int(self.days.zone.hour_starts_ms(np.array([first_ms + HOUR_MS - 1]))[0])

    def exclude(self, stretches: list[Stretch]) -> None:
        """In place of those that were excluded before. They must be merged."""
        if stretches == self.stretches:
            return
        self.stretches = stretches
        returning = self.excluded_log.take(lambda hours_ms: ~within(stretches, hours_ms))
        leaving = self.recent_log.take(lambda hours_ms: within(stretches, hours_ms) & (hours_ms >= self.oldest_kept_ms))
        self.recent_log, self.excluded_log = self.recent_log.plus(returning), self.excluded_log.plus(leaving)
        for log, sign in ((returning, 1), (leaving, -1)):
            if log:
                self._move_into_use(log.total(self.periods), sign)
        if not self.excluded_log:
            self.apart.pop(EXCLUDED, None)

    def _move_into_use(self, hours: History, sign: int) -> None:
        """From the excluded counts, or back to them with a sign of -1."""
        zone, used = self.days.zone, History.plus(self, hours, sign)
        for name, value in _plain_fields(used).items():
            setattr(self, name, value)
        self._set_periods(used.starts, used.counts)
        if self.days.zone != zone:
            self.with_part(Days).zone = zone
        _keep_only_counts(hours)
        self.apart[EXCLUDED] = self.apart.get(EXCLUDED, History()).plus(hours, -sign)

    def plus(self, other: History, sign: int = 1) -> "SiftedHistory":
        """The result has this one's excluded hours and its end."""
        other = deepcopy(other) if isinstance(other, SiftedHistory) else sifted(other)
        other.exclude(self.stretches)
        both = sifted(History.plus(self, other, sign))
        both.stretches, both.end = self.stretches, self.end
        both.recent_log = self.recent_log.plus(other.recent_log, sign)
        both.excluded_log = self.excluded_log.plus(other.excluded_log, sign)
        for reason in self.apart | other.apart:
            both.apart[reason] = self.apart.get(reason, History()).plus(other.apart.get(reason, History()), sign)
        for history in (both, *both.apart.values()):
            if history.shelf:
                history.shelf.join_layers()
        return both

    def pool(self, place: int, code: int | None) -> None:
        """As `pool_values`."""
        self._change_with_logs(lambda history: pool_values(history, place, code))

    def recode(self, moves: Moves) -> None:
        """As `recode_values`."""
        if not changes_nothing(self, moves):
            self._change_with_logs(lambda history: recode_values(history, moves))

    def _change_with_logs(self, change: Callable[[History], None]) -> None:
        def changed(hour: History) -> History:
            change(hour)
            return hour

        change(self)
        for log in self._logs().values():
            log.rewrite(changed, self.periods)

    def _logs(self) -> dict[str, HourLog]:
        return {"recent_log": self.recent_log, "excluded_log": self.excluded_log}

    def tables(self) -> dict[str, Counts]:
        groups = {name: log.saved() for name, log in self._logs().items() if log}
        groups |= {reason: arrays_of(part) for reason, part in sorted(self.apart.items())}
        tables = {f"{group}/{name}": table for group, saved in groups.items() for name, table in saved.items()}
        if self.stretches:
            tables["excluded_stretches"] = np.array(self.stretches, np.int64)
        if self.end != NO_END:
            tables["end"] = self.end.as_table()
        return super().tables() | tables

    def take_tables(self, tables: Mapping[str, Counts], places: Counts | None = None) -> None:
        left = dict(tables)
        ads = self.counts.shape[2] if places is None else max(self.counts.shape[2], int(places.max(initial=-1)) + 1)
        stretches = left.pop("excluded_stretches", np.zeros((0, 2), np.int64))
        self.stretches = merged([(start_ms, end_ms) for start_ms, end_ms in stretches.tolist()])
        self.end = AfterEnd.from_table(left.pop("end")) if "end" in left else NO_END
        for group in (*self._logs(), EXCLUDED, SURPLUS, AFTER_END):
            saved = {name.partition("/")[2]: left.pop(name) for name in list(left) if name.startswith(f"{group}/")}
            if saved and group in self._logs():
                setattr(self, group, HourLog.from_saved(saved["index"], saved["data"], saved["checksum"]))
            elif saved:
                self.apart[group] = history_from(saved, places, ads)
        super().take_tables(left, places)
        if places is not None and (places != np.arange(len(places))).any():
            for log in self._logs().values():
                log.rewrite(lambda hour: history_from(arrays_of(hour), places, ads), self.periods)


def sifted(history: History) -> SiftedHistory:
    """It takes over the other's tables. None of its hours can be excluded."""
    return SiftedHistory(**_plain_fields(history))


def _plain_fields(history: History) -> dict[str, Any]:
    return {each.name: getattr(history, each.name) for each in fields(History)}


def _keep_only_counts(history: History) -> None:
    history.parts = {kind: part for kind, part in history.parts.items() if kind in (Days, Sales)}
    if days := history.part(Days):
        days.first_views, days.held_out, days.by_group = KeyedCounts(), KeyedCounts(), KeyedCounts()
