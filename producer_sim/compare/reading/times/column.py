"""Rewrites a file's times, so that each later step can read a cell without knowing the others."""

import re
from datetime import date, timedelta

import numpy as np
import pandas as pd

from producer_sim.compare.reading.roles import FLAGS, NONE, Roles
from producer_sim.compare.reading.table import Table
from producer_sim.compare.reading.times import forms
from producer_sim.compare.reading.times.orders import (
    NUMERIC_DATE,
    DateOrder,
    Readings,
    day_of,
    likely_readings,
    possible_readings,
    usual_readings,
    were_swapped,
)
from producer_sim.compare.reading.values import WORDS, is_blank, meaning_of, moments, plain, tidy

FLAG = "--date-order"
DATE_IN_TEXT = re.compile(rf"(?<![\d./-])({NUMERIC_DATE})(?![\d:])")
ISO_DATE = re.compile(r"20\d\d-\d\d-\d\d")
SWAPPED = (
    "{!r} mixes dates such as {!r} with ones such as {}, whose day and month a spreadsheet seems to have swapped. "
    "Give the file as it was before the spreadsheet opened it."
)
DAY_AND_MONTH = re.compile(r"\d\d?[/-]\d\d?|\d\d?\.\d\d?\.")
STEP = meaning_of("step")
IN_WORDS = {DateOrder.DMY: "day first", DateOrder.MDY: "month first", DateOrder.YMD: "year first"}


class TimeColumn:
    """`needs_dates` is false if the order of the times is enough."""

    def __init__(self, table: Table, roles: Roles, order: DateOrder | None, needs_dates: bool) -> None:
        self._table, self._order, self._needs_dates = table, order, needs_dates
        self._name = table.label(roles["time"][0])
        words = set(map(plain, re.split(r"[\W_]+", self._name)))
        self._period = next((period for period in ("month", "week", "day") if words & WORDS[period]), "")
        if self._period != "day" and words & WORDS["day"]:  # As in `Day of month`.
            self._period = ""

    def rewrite(self, rows: pd.DataFrame) -> None:
        """Dates become ISO dates or Unix times. Those that show only their order become small numbers."""
        if rows["time"].dtype != "category":
            numbers = rows["time"].to_numpy(float)
            if meaning_of(self._name) != STEP and forms.are_serials(numbers[numbers > 0]):
                rows["time"] = np.where(numbers > 0, forms.unix_seconds(numbers), 0)
                self._note_serials()
            return
        codes, distinct = rows["time"].factorize()
        texts = np.array([tidy(str(text)) for text in distinct], object)
        is_given = np.array([not is_blank(text) for text in texts], bool)
        if is_given.any():
            texts[is_given] = self._rewritten(texts[is_given].tolist())
            rows["time"] = pd.Categorical(texts).take(codes)

    def _rewritten(self, texts: list[str]) -> list[str]:
        if meaning_of(self._name) != STEP and (times := forms.from_serials(texts)):
            self._note_serials()
            return times
        if mondays := forms.from_weeks(texts, self._period):
            self._table.note_once(f"Read {self._name!r} as ISO weeks, so that {texts[0]!r} begins on {mondays[0]}.")
            return mondays
        if months := forms.from_months(texts, self._period):
            return months
        if days := forms.days_without_a_year(texts):
            return list(map(str, forms.day_numbers(days)))
        if all(map(DAY_AND_MONTH.fullmatch, texts)):
            return self._without_a_year(texts)
        return self._in_one_order(texts)

    def _note_serials(self) -> None:
        self._table.note_once(f"Read the numbers in {self._name!r} as a spreadsheet's dates.")

    def _without_a_year(self, texts: list[str]) -> list[str]:
        """`22/12`. Texts that are no days, such as the hours `18-24`, stay as they are."""
        readings = possible_readings(texts, [self._order] if self._order else list(DateOrder))
        if not readings:
            return texts
        numbers = {order: forms.day_numbers(days) for order, days in usual_readings(readings, texts[0]).items()}
        in_a_row = {order: [date.min + timedelta(day) for day in days] for order, days in numbers.items()}
        likely = list(likely_readings(in_a_row, "day"))
        if len({tuple(np.argsort(numbers[order])) for order in likely}) > 1:
            raise self._table.refusal(self._question(texts, {order: readings[order] for order in likely}, "%b"))
        return list(map(str, numbers[likely[0]]))

    def _in_one_order(self, texts: list[str]) -> list[str]:
        dates = list(dict.fromkeys(match[1] for match in map(DATE_IN_TEXT.search, texts) if match))
        if not dates:
            return texts
        possible = possible_readings(dates, [self._order] if self._order else list(DateOrder))
        if not possible:
            raise self._table.refusal(self._no_order(dates))
        usual = usual_readings(possible, dates[0])
        likely = likely_readings(usual, self._period)
        rewritten = [_with_iso_dates(texts, dict(zip(dates, days, strict=True))) for days in likely.values()]
        if len(likely) > 1:
            return self._only_their_order(rewritten, self._question(dates, likely, "%b %Y"))
        [(order, days)] = likely.items()
        iso_dates = dict.fromkeys(match[0] for match in map(ISO_DATE.match, texts) if match)
        converted = [day for text in iso_dates if (day := day_of(text, DateOrder.YMD))]
        if were_swapped(days, converted):
            raise self._table.refusal(SWAPPED.format(self._name, dates[0], converted[0]))
        if len(usual) > 1:
            self._table.note_once(
                f"Read the dates in {self._name!r} {IN_WORDS[order]}, from {min(days)} to {max(days)}. "
                f"To change that, add {FLAG}."
            )
        return rewritten[0]

    def _only_their_order(self, readings: list[list[str]], question: str) -> list[str]:
        """The verdict needs no more, so the question can wait if all readings agree on that."""
        times = [moments(pd.Index(texts)) for texts in readings]
        ranks = {tuple(np.unique(each, return_inverse=True)[1].tolist()) for each in times if each is not None}
        if self._needs_dates or len(ranks) > 1:
            raise self._table.refusal(question)
        if not ranks:
            return readings[0]
        self._table.note_once(f"The verdict is the same either way, but a report gets no charts over time: {question}")
        return [str(1 + rank) for rank in ranks.pop()]

    def _question(self, texts: list[str], readings: Readings, month_format: str) -> str:
        at = next(at for at, days in enumerate(zip(*readings.values(), strict=True)) if len(set(days)) > 1)
        meanings = " or ".join(f"{days[at].day} {days[at]:{month_format}}" for days in readings.values())
        flags = " or ".join(f"{FLAG} {order}" for order in readings)
        return f"{texts[at]!r} in {self._name!r} could be {meanings}. Add {flags}."

    def _no_order(self, dates: list[str]) -> str:
        orders = [self._order] if self._order else [DateOrder.DMY, DateOrder.MDY]
        misfits = [
            f"{next(text for text in dates if not day_of(text, order))!r} is no date with the {IN_WORDS[order]}"
            for order in orders
        ]
        remedy = f"Give another {FLAG}" if self._order else "Save them all as 2026-03-01"
        return f"in {self._name!r}, {', and '.join(misfits)}. {remedy}, or add {FLAGS['time']} {NONE}."


def _with_iso_dates(texts: list[str], days: dict[str, date]) -> list[str]:
    return [DATE_IN_TEXT.sub(lambda match: days[match[1]].isoformat(), text, count=1) for text in texts]
