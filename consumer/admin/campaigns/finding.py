"""Finds a campaign by the name that a user gave."""

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from consumer.config.files import suggest
from consumer.config.settings import Settings
from consumer.journal.hashing import shard_of
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.outline import Outline
from consumer.storage.state import read_outlines
from consumer.storage.topics import Layout, existing_layout


def find_campaign(cluster: Cluster, settings: Settings, name: str) -> tuple[Layout, Outline, Campaign]:
    layout = existing_layout(cluster, settings)
    [shard] = read_outlines(cluster, layout, [shard_of(name, layout.shards)])
    if not (campaign := shard.catalog.existing(name)):
        catalogs = [each.catalog for each in read_outlines(cluster, layout, layout.readable_shards)]
        names = [each for catalog in catalogs for each in filter(catalog.existing, catalog.campaigns)]
        raise AdbanditError(f"There is no campaign {name!r}. {suggest(name, names)}")
    return layout, shard, campaign
