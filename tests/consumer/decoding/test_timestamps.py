import random
from datetime import UTC, date, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from consumer.config.event_format import UNITS_PER_SECOND
from consumer.decoding.decoder import EARLIEST_MS, LATEST_MS
from consumer.decoding.timestamps import MANY, UNREADABLE, milliseconds

BERLIN = ZoneInfo("Europe/Berlin")
NOON = 1_780_315_200_000  # 2026-06-01T12:00:00Z
SPELLINGS = [
    ("auto", "2026-06-01T12:00:00Z", NOON),
    ("auto", "2026-06-01t12:00:00.25z", NOON + 250),
    ("auto", "2026-06-01 14:00", NOON),
    ("auto", "20260601T120000Z", NOON),
    ("auto", "2026-06-01", NOON - 14 * 3_600_000),
    ("auto", date(2026, 6, 1), NOON - 14 * 3_600_000),
    ("auto", b"2026-06-01T12:00:00Z", NOON),
    ("auto", NOON, NOON),
    ("auto", NOON / 1000 + 0.5, NOON + 500),
    ("auto", str(NOON), NOON),
    ("auto", Decimal(NOON // 1000), NOON),
    ("auto", datetime(2026, 10, 25, 2, 30), 1_792_888_200_000),  # The clocks go back. These two compare equal.
    ("auto", datetime(2026, 10, 25, 2, 30, fold=1), 1_792_891_800_000),
    ("unix_seconds", str(NOON // 1000), NOON),
    ("unix_us", datetime(2026, 6, 1, 12, tzinfo=UTC), NOON),
    ("unix_ns", NOON * 10**6, NOON),
    ("%Y%m%d%H", 2026060114, NOON),
    ("%Y%m%d%H", 2026060114.0, UNREADABLE),
    *(("auto", bad, UNREADABLE) for bad in ["", "25:00", True, [], {}, 10**400, float("nan"), float("inf")]),
    ("auto", None, np.nan),
]


@pytest.mark.parametrize(("pattern", "value", "expected"), SPELLINGS, ids=lambda each: str(each)[:24])
def test_a_spelling_reads_the_same_alone_and_among_all_the_others(pattern, value, expected):
    others = [other for _, other, _ in SPELLINGS]
    for values in ([value], [*others, value]):
        np.testing.assert_equal(milliseconds(values, pattern, BERLIN)[-1], expected)


@pytest.mark.parametrize(
    ("pattern", "value"),
    [
        ("auto", "2026-06-01T11:59:59.9996Z"),
        ("auto", "2026-06-01T11:59:59.999999999Z"),
        ("auto", datetime(2026, 6, 1, 11, 59, 59, 999_999, UTC)),
        ("auto", NOON / 1000 - 0.0004),
        ("auto", NOON - 0.4),
        ("auto", "1780315199.9996"),
        ("%Y%m%d%H%M%S%f", "20260601115959999600"),
        ("unix_seconds", NOON / 1000 - 0.000001),
        ("unix_ms", NOON - 0.001),
        ("unix_us", NOON * 1000 - 1),
        ("unix_ns", NOON * 10**6 - 1),
        ("unix_ns", str(NOON * 10**6 - 1)),
    ],
    ids=str,
)
@pytest.mark.parametrize("records", [1, MANY])
def test_the_last_moment_of_an_hour_stays_in_that_hour(pattern, value, records):
    assert milliseconds([value] * records, pattern, None).tolist() == [NOON - 1] * records


@pytest.mark.parametrize("pattern", ["auto", *UNITS_PER_SECOND])
@pytest.mark.parametrize("spelling", [float, str])
@pytest.mark.parametrize("neighbour", [None, "never", 10**400], ids=["missing", "text", "huge"])
def test_a_whole_millisecond_is_read_as_itself_beside_any_neighbour(pattern, spelling, neighbour):
    """Half of these floats lie just below the time that they stand for."""
    draw, per_second = random.Random(0), UNITS_PER_SECOND.get(pattern, 1)
    times = [draw.randrange(EARLIEST_MS, LATEST_MS) for _ in range(500)]
    values = [spelling(Decimal(ms * per_second) / 1000) for ms in times]
    assert milliseconds(values, pattern, None).tolist() == times
    assert milliseconds([*values, neighbour], pattern, None)[:-1].tolist() == times


ISO_TIMES = st.builds(
    "{:04}-{:02}-{:02}{}{:02}:30:{:02}{}{}".format,
    st.sampled_from([0, 1, 1969, 2026, 2028, 2199, 9999]),
    st.sampled_from([2, 2, 2, 12, 13]),
    st.sampled_from([1, 28, 29]),
    st.sampled_from("TTT t"),
    st.sampled_from([0, 23, 23, 24]),
    st.sampled_from([0, 59, 59, 60]),
    st.sampled_from(["", ".5", ".123", ".000500", ".123456789", ",123"]),
    st.sampled_from(["Z", "Z", "z", "", "+02:00", "+03:00", "-0530", "+25:00"]),
)


@settings(max_examples=400)
@given(ISO_TIMES, st.lists(ISO_TIMES, max_size=3), st.integers(0, 34), st.sampled_from("07:Z \0\né\u0663"))
def test_a_long_column_of_iso_times_reads_as_each_does_alone(usual, others, place, character):
    values = [*[usual] * MANY, *others, usual[:place] + character + usual[place + 1 :]]
    alone = {value: milliseconds([value], "auto", BERLIN)[0] for value in set(values)}
    assert milliseconds(values, "auto", BERLIN).tolist() == [alone[value] for value in values]
