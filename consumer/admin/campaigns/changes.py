"""`adbandit changes`: what was changed, when and by whom."""

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from consumer.config.files import suggest
from consumer.config.settings import Settings
from consumer.journal.inheritance import Note
from consumer.learner.campaigns.changes import COUNTING
from consumer.storage.state import read_outlines
from consumer.storage.topics import existing_layout


def changes(cluster: Cluster, settings: Settings, name: str | None) -> list[tuple[str, Note]]:
    """By campaign, oldest first."""
    shards = read_outlines(cluster, existing_layout(cluster, settings))
    notes = {each: own for shard in reversed(shards) for each, own in shard.changes.notes.items()}
    for deleted, note in (each for shard in shards for each in reversed(shard.changes.last_deletes)):
        notes[deleted] = [note, *notes.get(deleted, [])]
    if name is not None and name not in notes and not any(name in shard.catalog.campaigns for shard in shards):
        raise AdbanditError(f"There is no campaign {name!r}. {suggest(name, list(filter(None, notes)))}")
    chosen = [(each, note) for each in sorted(notes) if name in (None, each) for note in notes[each]]
    return [
        ("[counting]" if each == COUNTING else each, note) for each, note in sorted(chosen, key=lambda c: c[1].time_ms)
    ]
