"""What an order is worth in its campaign's currency. A history holds amounts in one currency only."""

from decimal import Decimal
from fractions import Fraction

import numpy as np

from adbandit._money import LARGEST_VALUE, MICROS
from consumer.config.campaigns_file import CampaignSpec
from consumer.journal.hashing import currency_code, currency_letters
from consumer.learner.tables.columns import Flags, Values

LARGEST_WORTH = 100 * LARGEST_VALUE  # Some currencies have very small units.


def rate_into(spec: CampaignSpec, counted: int, currency: int) -> tuple[Decimal | int | None, int]:
    """The rate for orders in that currency, or in none, and the currency that they would count in.

    The rate is None if they cannot count. Sales that are counted in no currency yet take the declared one, or else
    this one.
    """
    declared = currency_code(spec.currency)
    wanted = counted or declared or currency
    rates = spec.exchange_rates if currency not in (0, wanted) and wanted == declared else {}
    rate = 1 if currency in (0, wanted) else rates.get(currency_letters(currency) or "")
    return rate, wanted


def convert(micros: Values, rate: Decimal | int) -> tuple[Flags, Values]:
    """Which can count, and their worth."""
    too_much = LARGEST_WORTH * MICROS + 1
    worth = np.array([min(round(Fraction(rate) * amount), too_much) for amount in micros.tolist()], np.int64)
    return worth < too_much, worth


def worth_of_part(part: int, whole: int, worth: int) -> int:
    """At the rate at which the whole was converted. A part below zero is nothing."""
    if part == whole:
        return worth
    return (2 * worth * part + whole) // (2 * whole) if part > 0 else 0
