"""Remembered ids that are written to the journal again, so that the records that they came from can go."""

from typing import NamedTuple

import numpy as np

from consumer.journal.rows import ORDER_FIELDS, Rows
from policies.counts.parts.segments import PLACES

CARRIED = np.dtype(
    [
        ("key", "<u8"),
        ("target", "<u8"),
        ("time", "<i8"),
        ("stamp", "<i8"),  # Of the record that first held it,
        ("steady", "<i8"),  # and the shard's own time then.
        ("number", "<i8"),  # Its first number in its store, which tells whether it came before a reset.
        ("at", "<i8"),  # Its number in its store as this record is written.
        ("alias", "<u8"),
        *ORDER_FIELDS.items(),
        ("codes", "u1", PLACES),  # Of its context.
        ("tag", "<u2"),
        ("flag", "u1"),
        ("kind", "u1"),
        ("missing", "<u8"),  # A bit for each ad that was not eligible.
        ("visitor", "<u4"),
        ("customer", "<u8"),
        ("touched", "<i8"),  # These two are of orders and refunds, which use other fields in their own way too.
        ("waited", "<i8"),
    ]
)
MAX_CARRIED = 900_000 // CARRIED.itemsize


class Carried(NamedTuple):
    rows: Rows
    # The impressions and the clicks with a lower number are forgotten, except for these rows.
    until: tuple[int, int] = (0, 0)
    arriving: bool = False  # They come from another journal, and the shard has read no input yet.
