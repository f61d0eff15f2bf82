from adbandit._kafka.api import Batch, Partition
from tests.support.rigs import T0


def batch(records):
    """Each record is a value and its headers."""
    values, headers = zip(*records, strict=True)
    size = len(values)
    return Batch(Partition("impressions", 0), range(size), [T0] * size, [None] * size, values, headers)
