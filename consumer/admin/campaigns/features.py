"""Tells every shard which features the app's campaigns list, before a change that needs them."""

from collections.abc import Mapping, Sequence

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster, Partition
from consumer.clock import Clock
from consumer.config.campaigns_file import CampaignSpec
from consumer.config.files import some_of
from consumer.journal.rows import MAX_APP_FEATURES
from consumer.learner.commands.features import Features
from consumer.learner.outline import FeatureList, Outline
from consumer.storage.state import append_commands
from consumer.storage.topics import Layout

Planned = Mapping[str, CampaignSpec]


def needed(shards: Sequence[Outline], planned: Planned) -> Features | None:
    """None if these shards all know them already. A pruned campaign's stay, since its events may yet count."""
    specs = {name: each.spec for shard in shards for name, each in shard.catalog.campaigns.items()} | dict(planned)
    names = {name for spec in specs.values() for name in spec.context}
    newest = max((shard.features for shard in shards), key=lambda each: each.number, default=FeatureList())
    if not shards or len(shards) < shards[0].shards:  # The others' campaigns are not known.
        names |= set(newest.names)
    if len(names) > MAX_APP_FEATURES:
        raise AdbanditError(
            f"The campaigns would have {len(names)} different features, and an app can have {MAX_APP_FEATURES}: "
            f"{some_of(sorted(names), 30)}. A pruned campaign counts until it is deleted. Nothing was changed."
        )
    known = all(shard.features.names == sorted(names) for shard in shards)
    return None if known else Features(names=sorted(names), number=newest.number + 1)


def tell_shards(
    cluster: Cluster, layout: Layout, shards: Sequence[Outline], planned: Planned, clock: Clock
) -> dict[Partition, int]:
    """Returns where the journal ends after that."""
    if not (features := needed(shards, planned)):
        return {}
    append_commands(cluster, layout, dict.fromkeys(range(layout.shards), features), clock.now_ms())
    return cluster.end_offsets(layout.journal.partitions)
