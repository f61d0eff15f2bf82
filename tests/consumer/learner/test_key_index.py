import numpy as np

from consumer.learner.tables.memo import Memo


def test_the_order_of_matches_does_not_depend_on_the_size_of_the_index():
    keys = np.random.default_rng(0).integers(2**63, size=3000, dtype=np.uint64)
    memo = Memo()
    memo.add(np.tile(keys, 2), steady=0)
    for expected_rows in (6000, 100_000):
        memo.by_key.rebuild(expected_rows)
        asked, at = memo.by_key.find(keys)
        assert asked.tolist() == [n for n in range(3000) for _ in range(2)]
        assert at.tolist() == [place for n in range(3000) for place in (3000 + n, n)]
