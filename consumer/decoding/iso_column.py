"""Reads many ISO 8601 times at once. A producer writes nearly all of them alike: as long, and with the same offset."""

import re
from collections.abc import Sequence
from datetime import datetime
from itertools import compress

import numpy as np

from policies.counts.evidence import Floats

USUAL = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?)(Z|[+-]\d\d:?\d\d)", re.ASCII)
DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")
EXACT_MICROSECONDS = 2**53


def seconds_of_alike(texts: Sequence[str]) -> Floats:
    """The Unix time of those that are written like the first, as `datetime.fromisoformat` has it. NaN for the rest."""
    seconds = np.full(len(texts), np.nan)
    if not (first := USUAL.fullmatch(texts[0])):
        return seconds
    model, local_size = texts[0].encode(), len(first[1])
    as_long = np.fromiter(map(len, texts), np.intp, len(texts)) == len(model)
    data = "".join(texts if as_long.all() else compress(texts, as_long.tolist())).encode("ascii", "replace")
    parts = np.frombuffer(data, [("local", f"S{local_size}"), ("offset", f"S{len(first[2])}")])
    shapes = np.frombuffer(data.translate(DIGITS_AS_ZEROS), f"S{len(model)}")
    alike = (shapes == model.translate(DIGITS_AS_ZEROS)) & (parts["offset"] == model[local_size:])
    try:
        offset = np.timedelta64(datetime.fromisoformat(texts[0]).utcoffset())
        micros = (parts["local"][alike].astype("M8[us]") - offset).astype(np.int64)
    except ValueError:  # Such as a thirteenth month.
        return seconds
    seconds[np.flatnonzero(as_long)[alike]] = np.where(abs(micros) < EXACT_MICROSECONDS, micros / 1e6, np.nan)
    return seconds
