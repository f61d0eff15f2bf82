"""Plays the journal's records into a shard, or into its outline alone."""

from contextlib import suppress

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Batch
from consumer.journal import record
from consumer.journal.carried import Carried
from consumer.journal.entry import Entry, Events
from consumer.journal.header import ANY_JOURNAL
from consumer.journal.piece import Piece
from consumer.journal.stored import Damaged, TooNew
from consumer.learner import commands, erasure
from consumer.learner.commands.import_ import without_histories
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard

RECOVER = (
    "To recover, stop the workers, run `adbandit export --from-snapshots`, delete the journal and snapshots "
    "topics, and run `adbandit import`."
)


def feed(state: Shard | Outline, batch: Batch) -> None:
    outline, shard = (state.outline, state) if isinstance(state, Shard) else (state, None)
    for offset, value in zip(batch.offsets, batch.values, strict=True):
        try:
            if offset >= outline.offset:
                _take(outline, shard, offset, value)
            elif shard and shard.wants_again(offset):
                shard.refill(offset, *record.decode_rows(value))
        except Damaged as error:
            raise AdbanditError(f"The record at {offset} of {batch.partition} {error}. {RECOVER}") from error
        except TooNew as error:
            raise AdbanditError(f"The record at {offset} of {batch.partition} {error}.") from error
    if shard:
        shard.settle_refills()


def salvage(shard: Shard, offset: int, value: bytes | None) -> None:
    """For a rebuild: takes a record from before the shard's offset, whether or not earlier ones are missing."""
    shard.give_up_refills(offset)
    with suppress(Damaged):
        if shard.wants_again(offset):
            shard.refill(offset, *record.decode_rows(value))


def check_shard_count(written_for: int, actual: int) -> None:
    if written_for != actual:
        raise AdbanditError(
            f"The journal was written for {written_for} shards but now has {actual} partitions. {RECOVER}"
        )


def _take(outline: Outline, shard: Shard | None, offset: int, value: bytes | None) -> None:
    if shard and not shard.whole:
        shard.settle_refills()
        if not shard.whole:
            raise Damaged(f"follows a gap at offset {shard.read_from}")
    if shard and shard.skims and record.holds_only_rows(value):
        outline.offset = offset + 1
        return
    entry = record.decode(value)
    if not _is_stale(entry, outline):
        check_shard_count(entry.shards, outline.shards)
        _apply(outline, shard, offset, entry)
        outline.steps = entry.step or outline.steps
        outline.born_ms = outline.born_ms or entry.stamp
        outline.sequence = max(outline.sequence + 1, entry.stamp * 1000)
    outline.offset = offset + 1


def _is_stale(entry: Entry, outline: Outline) -> bool:
    """Whether it was meant for an earlier journal, or repeats what another run of a reshard has written."""
    return entry.address not in (ANY_JOURNAL, outline.address) or 0 < entry.step <= outline.steps


def _apply(outline: Outline, shard: Shard | None, offset: int, entry: Entry) -> None:
    body = entry.body
    if isinstance(body, Events):
        if not shard:
            outline.watermarks.advance(body, entry.stamp)
        elif not shard.skims:
            shard.learn(offset, entry.stamp, body)
        erasure.sweep_if_due(outline, shard)
    elif isinstance(body, Carried):
        if shard and not shard.skims:
            shard.take_carried(offset, entry.stamp, body)
    elif isinstance(body, Piece):
        _take_piece(outline, shard, offset, body)
    else:
        assert isinstance(body, dict)
        command = commands.parse(body if shard else without_histories(body))
        if command.has_effect(outline):
            command.apply(outline, shard, entry.stamp)


def _take_piece(outline: Outline, shard: Shard | None, offset: int, piece: Piece) -> None:
    earlier = outline.pieces if piece.number else []
    if [each.token for each in earlier] != [piece.token] * piece.number:
        return  # Its sender was cut off, and another has begun.
    if piece.number + 1 < piece.of:
        outline.pieces = [*earlier, piece]
    else:
        _apply(outline, shard, offset, record.decode_pieces([*earlier, piece]))
        outline.pieces = []
