import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from policies.counts.compressed import LEAST_NARROWED, packed, unpacked

EDGES = [sign * 2**bits + step for bits in (0, 7, 8, 15, 31, 32, 63) for sign in (-1, 1) for step in (-1, 0, 1)]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([edge for edge in EDGES if -(2**63) <= edge < 2**63]), min_size=1, max_size=2))
def test_numbers_at_the_edge_of_each_type_come_back(edges):
    """Some arrays are bytes that are viewed as numbers, so any value occurs."""
    array = np.array(edges * LEAST_NARROWED, np.int64)
    back = unpacked(packed({"table": array}))["table"]
    assert (back.dtype, back.tolist()) == (array.dtype, array.tolist())
