"""The input that cannot be read yet, because a producer has a transaction open. `status` and `check` report it."""

from collections.abc import Mapping

from adbandit._kafka.api import Cluster, Partition
from consumer.config.files import counted, some_of


def records_behind(cluster: Cluster, high_watermarks: Mapping[Partition, int]) -> dict[Partition, int]:
    """Of the partitions that have any. The watermarks are asked for first, so that new records do not pass for such."""
    ends = cluster.end_offsets(list(high_watermarks))
    return {p: high_watermarks[p] - end for p, end in ends.items() if high_watermarks[p] > end}


def behind_in_words(behind: Mapping[str, int]) -> str:
    held = [f"{partition} has {counted(records, 'record')}" for partition, records in behind.items()]
    return f"{some_of(held)} behind an open transaction. They count when it ends."
