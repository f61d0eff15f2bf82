"""Deletes campaigns, in two steps.

`erase` takes effect at once, in a time that does not depend on the size of the shard. It leaves each campaign in the
tables, where no name finds it. `sweep` then takes all such campaigns out of every part of the state, in one pass.
Only the journal decides when that happens.
"""

from collections.abc import Iterable

from consumer.journal.inheritance import Cut, Note
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard

# A sweep is due so long after the first delete, by the shard's clock, or once so many campaigns wait for it.
SWEEP_AFTER_MS, MOST_UNSWEPT = 10_000, 1000


def erase(
    outline: Outline, shard: Shard | None, names: Iterable[str], stamp: int, by: str, ends: Cut | None = None
) -> None:
    """Whether they are served or not. It passes over a name that the shard does not have.

    `ends` is where the input ended. No event before that counts for a later campaign of the same name.
    """
    catalog = outline.catalog
    existing = [name for name in dict.fromkeys(names) if name in catalog.campaigns]
    catalog.erase(existing, outline.watermarks.clock.now, ends)
    note = Note(time_ms=stamp, by=by, text="delete")
    for name in existing:
        outline.changes.erase(name, note)
    if len(catalog.erased) >= MOST_UNSWEPT:
        sweep(outline, shard)


def sweep_if_due(outline: Outline, shard: Shard | None) -> None:
    first = next(iter(outline.catalog.erased.values()), None)
    if first and outline.watermarks.clock.now - (first.deleted_at or 0) >= SWEEP_AFTER_MS:
        sweep(outline, shard)


def sweep(outline: Outline, shard: Shard | None) -> None:
    renumbering = outline.catalog.without_erased()
    if shard:
        shard.join.give_up_on(~renumbering.kept_campaigns)
    for part in (shard or outline).parts.values():
        part.renumber(renumbering)
