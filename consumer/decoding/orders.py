"""Reads what a conversion has besides its impression: its id, its value and its currency."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from adbandit._money import micros_of
from consumer.config.event_format import EventFormat
from consumer.decoding.fields import MAX_ID_LENGTH, Problems, Records, TextField, column, problem_with
from consumer.journal.hashing import aliases, currency_code

CURRENCY = re.compile("[A-Za-z]{3}")


def read_orders(records: Records, format: EventFormat, problems: Problems) -> dict[str, NDArray[Any]]:
    """By the row's field. All three may be missing, but one that makes no sense is added to the problems."""
    parts = []
    for path in format.conversion_id:
        given = [value not in (None, "") for value in column(records, path)]
        texts, reasons = TextField(path, MAX_ID_LENGTH)(records)
        parts.append([text * is_given for text, is_given in zip(texts, given, strict=True)])
        for place, reason in reasons.items():
            if given[place]:
                problems.setdefault(place, problem_with("conversion_id", path, reason))
    ids = [format.separator.join(own) if any(own) else "" for own in zip(*parts, strict=True)]
    micros, currencies = np.zeros(len(ids), np.int64), np.zeros(len(ids), np.uint16)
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
            problems.setdefault(
                place, problem_with("currency", format.currency, "Not a code of three letters, such as EUR")
            )
    return {"order": aliases(ids) * np.array(list(map(bool, ids)), np.bool_), "micros": micros, "currency": currencies}
