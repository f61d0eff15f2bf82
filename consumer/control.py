"""Changes campaigns, by appending commands to the journal. No worker needs to be running."""

from collections.abc import Iterable, Mapping

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from consumer.campaigns import CampaignsFile
from consumer.clock import Clock
from consumer.commands import Declare
from consumer.hashing import shard_of
from consumer.join import SLOT_MASK
from consumer.settings import Settings
from consumer.shard import Shard
from consumer.state import append_commands, read_shards
from consumer.topics import prepare_topics


def apply(cluster: Cluster, settings: Settings, file: CampaignsFile, clock: Clock) -> list[str]:
    """Returns the campaigns that changed."""
    layout = prepare_topics(cluster, settings)
    commands = {}
    for shard in read_shards(cluster, layout, counts_events=False):
        known = shard.book.campaigns
        command = Declare(
            campaigns={
                name: spec
                for name, spec in file.campaigns.items()
                if shard_of(name, layout.shards) == shard.number and (name not in known or known[name].spec != spec)
            },
            counting=file.counting if file.counting != shard.book.counting else None,
        )
        check_room(shard, {name: spec.ads for name, spec in command.campaigns.items()})
        if command != Declare() or not shard.offset:
            commands[shard.number] = command
    append_commands(cluster, layout, commands, clock.now_ms())
    return sorted(name for command in commands.values() for name in command.campaigns)


def check_room(shard: Shard, ads: Mapping[str, Iterable[str]]) -> None:
    known = shard.book.campaigns
    new = sum(name not in known or ad not in known[name].slots for name in ads for ad in ads[name])
    if len(shard.book.slots) + new > SLOT_MASK:
        raise AdbanditError(f"A shard holds at most {SLOT_MASK:,} ads, removed ones included. Use more shards.")
