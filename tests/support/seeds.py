"""Seeds for statistical tests. Such a test must pass on 19 seeds of 20, which this checks:

for n in $(seq 20); do ADBANDIT_SEED_OFFSET=$n pytest -m statistical; done
"""

import os

OFFSET = int(os.environ.get("ADBANDIT_SEED_OFFSET", "0"))
SEEDS_PER_OFFSET = 10_000


def seeds(count=1):
    """Different offsets share no seed."""
    assert count <= SEEDS_PER_OFFSET
    return range(OFFSET * SEEDS_PER_OFFSET, OFFSET * SEEDS_PER_OFFSET + count)


def seed():
    return seeds()[0]
