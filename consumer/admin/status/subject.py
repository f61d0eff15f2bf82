"""All that a page or a report says of one campaign."""

from typing import NamedTuple

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from consumer.admin.status.read import case_of
from consumer.clock import Clock
from consumer.config.files import suggest
from consumer.config.settings import Settings
from consumer.journal.hashing import shard_of
from consumer.results.attention.lookout import overview_of
from consumer.results.overview import Overview
from consumer.results.result import Case
from consumer.storage.restore import StartingPoint
from consumer.storage.snapshot import Depth
from consumer.storage.state import read_outlines, read_shards
from consumer.storage.topics import existing_layout


class Subject(NamedTuple):
    case: Case
    overview: Overview
    complete_until_ms: int  # It holds every event that reached Kafka before this. 0 if that is not known yet.
    from_snapshot: bool = False  # If so, its counts stand still between two snapshots.


def read_subject(cluster: Cluster, settings: Settings, name: str, clock: Clock) -> Subject:
    """Reads the campaign's shard alone, up to the journal's end."""
    layout = existing_layout(cluster, settings)
    [shard] = read_shards(cluster, layout, StartingPoint.shard, [shard_of(name, layout.shards)], Depth.WHOLE)
    if not (campaign := shard.catalog.existing(name)):
        outlines = read_outlines(cluster, layout, layout.readable_shards)
        names = [each.name for outline in outlines for each in outline.catalog.declared]
        raise AdbanditError(f"There is no campaign {name!r}. {suggest(name, names)}")
    if not campaign.declared:
        raise AdbanditError(f"{name} was pruned or retired. `adbandit undo` or `apply` brings it back.")
    overview = overview_of(shard, name)
    return Subject(case_of(shard, campaign, clock.now_ms()), overview, shard.watermarks.complete_until())
