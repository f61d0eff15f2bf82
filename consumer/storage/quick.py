"""Opens a shard for a command that somebody is waiting for: exactly if that is quick, and otherwise to be skimmed."""

from collections.abc import Callable

from consumer.learner.shard import Shard
from consumer.storage.restore import StartingPoint
from consumer.storage.snapshot import Depth

# Rough CPU-seconds for each journal record that is learned or read again, each id, and each byte that skimming spares.
LEARNED_RECORD, REREAD_RECORD, REMEMBERED_ID, JOINING_BYTE = 1e-3, 25e-6, 1e-6, 50e-9
FEW_JOINING_BYTES = 1 << 20
# A command about one campaign spends this long on a shard that has more campaigns than that.
OWN_SHARD_SECONDS, CROWD = 0.6, 100


def exact_unless(origin: StartingPoint, is_too_much: Callable[[Shard], bool]) -> Shard:
    """`is_too_much` is shown the shard as its snapshot has it."""
    if not origin.snapshot:
        return origin.shard()
    if _joining_bytes(origin) <= FEW_JOINING_BYTES:
        shard = origin.shard()
        return shard.skim() if is_too_much(shard) else shard
    skimmed = origin.skimmed()
    return skimmed if is_too_much(skimmed) else origin.shard()


def seconds_to_replay(origin: StartingPoint, shard: Shard) -> float:
    assert origin.snapshot
    learned, reread = origin.end - origin.snapshot.offset, origin.snapshot.offset - origin.snapshot.header.needs_from
    for_records = learned * LEARNED_RECORD + reread * REREAD_RECORD
    return for_records + shard.join.remembered * REMEMBERED_ID + _joining_bytes(origin) * JOINING_BYTE


def is_mostly_others(origin: StartingPoint, shard: Shard) -> bool:
    """Whether a command about one campaign would spend too long on the events of the rest."""
    return len(shard.catalog.by_number) > CROWD and seconds_to_replay(origin, shard) > OWN_SHARD_SECONDS


def for_one_campaign(origin: StartingPoint) -> Shard:
    return exact_unless(origin, lambda shard: is_mostly_others(origin, shard))


def _joining_bytes(origin: StartingPoint) -> int:
    """0 if that is not known."""
    ends = origin.snapshot.ends if origin.snapshot else ()
    return ends[Depth.WHOLE] - ends[Depth.COUNTS] if ends else 0
