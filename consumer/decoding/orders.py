"""Reads what a conversion has besides its impression, and tells by that what kind of conversion it is."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from adbandit._money import micros_of
from consumer.config.event_fields import customer
from consumer.config.event_format import EventFormat
from consumer.config.paths import FieldPath
from consumer.decoding.fields import MAX_ID_LENGTH, MISSING, Problems, Records, TextField, column, problem_with
from consumer.journal.hashing import aliases, currency_code
from consumer.journal.rows import Kind

CURRENCY = re.compile("[A-Za-z]{3}")
Flags = NDArray[np.bool_]


class Sorted(NamedTuple):
    kinds: NDArray[np.int64]
    has_impression: Flags
    has_campaign: Flags


class OrderReader:
    def __init__(self, format: EventFormat) -> None:
        self._format = format
        self._ids = {
            name: [TextField(path, MAX_ID_LENGTH) for path in getattr(format, name)]
            for name in ("conversion_id", "refund_id")
        }

    def fields(self, records: Records, problems: Problems) -> dict[str, NDArray[Any]]:
        """By the row's field. Each may be missing, but one that makes no sense is added to the problems."""
        format = self._format
        orders, refunds = (self._hashes(name, records, problems) for name in self._ids)
        micros, currencies = np.zeros(len(orders), np.int64), np.zeros(len(orders), np.uint16)
        for place, (value, currency) in enumerate(
            zip(column(records, format.value), column(records, format.currency), strict=True)
        ):
            try:
                micros[place] = 0 if value in (None, "") else micros_of(value)
            except ValueError as error:
                problems.setdefault(place, problem_with("value", format.value, error))
            if isinstance(currency, str) and CURRENCY.fullmatch(currency):
                currencies[place] = currency_code(currency)
            elif currency not in (None, ""):
                reason = "Not a code of three letters, such as EUR"
                problems.setdefault(place, problem_with("currency", format.currency, reason))
        for place in np.flatnonzero((refunds > 0) & (micros >= 0)).tolist():
            problems.setdefault(
                place, problem_with("value", format.value, "Missing or not negative, though it has a refund_id")
            )
        customers = customer.FIELD.column(column(records, format.path_of(customer.FIELD)))
        return {"order": orders, "micros": micros, "currency": currencies, "customer": customers, "refund": refunds}

    def sort(self, records: Records, fields: dict[str, NDArray[Any]], problems: dict[str, Problems]) -> Sorted:
        """Takes the problems by field, and removes those of an impression or a campaign that is not needed."""
        format, is_refund = self._format, fields["micros"] < 0
        has_impression = np.logical_and.reduce(_given(records, format.impression_id, len(is_refund)))
        has_campaign = np.logical_or.reduce(_given(records, format.campaign, len(is_refund)))
        by_order = is_refund & (fields["order"] > 0)
        by_customer = ~is_refund & ~has_impression & (fields["customer"] > 0)
        for name, unneeded in (("impression_id", ~has_impression), ("campaign", ~has_campaign)):
            for place in np.flatnonzero(unneeded & (by_order | by_customer)).tolist():
                problems.get(name, {}).pop(place, None)
        for place in np.flatnonzero(~(has_impression | by_order | by_customer)).tolist():
            instead = "its order's conversion_id" if is_refund[place] else f"a customer, as {customer.FIELD.expected}"
            problems["impression_id"][place] = problem_with(
                "impression_id", format.impression_id[0], f"{MISSING}, unless it has {instead}"
            )
        named = np.select([is_refund, by_customer], [Kind.REFUND, Kind.CUSTOMER_ORDER], Kind.CONVERSION)
        nameless = np.select(
            [is_refund, by_customer], [Kind.SHARED_REFUND, Kind.SHARED_ORDER], Kind.NAMELESS_CONVERSION
        )
        # Only where no conversion names its campaign can an impression be found by its id alone.
        can_be_found = has_impression & (has_campaign | (not format.campaign))
        return Sorted(np.where(has_campaign, named, nameless), can_be_found, has_campaign)

    def _hashes(self, name: str, records: Records, problems: Problems) -> NDArray[np.uint64]:
        """0 where the id is missing."""
        parts = []
        for field in self._ids[name]:
            given = [value not in (None, "") for value in column(records, field.path)]
            texts, reasons = field(records) if any(given) else ([""] * len(given), {})
            parts.append([text * is_given for text, is_given in zip(texts, given, strict=True)])
            for place, reason in reasons.items():
                if given[place]:
                    problems.setdefault(place, problem_with(name, field.path, reason))
        ids = [self._format.separator.join(own) if any(own) else "" for own in zip(*parts, strict=True)]
        return aliases(ids) * np.array(list(map(bool, ids)), np.bool_)


def _given(records: Records, paths: Sequence[FieldPath], count: int) -> Flags:
    """By path and record."""
    flags = [[value not in (None, "") for value in column(records, path)] for path in paths]
    return np.array(flags, np.bool_).reshape(len(paths), count)
