"""Finds campaigns by the names that a user gave."""

from collections.abc import Collection

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from consumer.admin.campaigns.editor import Editor
from consumer.config.files import nearest, some_of, suggest
from consumer.config.settings import Settings
from consumer.journal.hashing import shard_of
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.outline import Outline
from consumer.storage.state import read_outlines
from consumer.storage.topics import Layout, existing_layout


def find_campaigns(editor: Editor, names: Collection[str]) -> list[Campaign]:
    """All of them, in order of name, or an error that names those which do not exist."""
    found = {name: editor.campaign(name) for name in sorted(set(names))}
    missing = [name for name, campaign in found.items() if campaign is None]
    if missing:
        known = [name for shard in editor.shards for name in filter(shard.catalog.existing, shard.catalog.campaigns)]
        close = nearest(missing[0], known) if len(missing) == 1 else None
        hint = f" Did you mean {close!r}?" if close else ""
        raise AdbanditError(f"There is no campaign {some_of(list(map(repr, missing)))}.{hint} Nothing was changed.")
    return list(filter(None, found.values()))


def find_campaign(cluster: Cluster, settings: Settings, name: str) -> tuple[Layout, Outline, Campaign]:
    layout = existing_layout(cluster, settings)
    [shard] = read_outlines(cluster, layout, [shard_of(name, layout.shards)])
    if not (campaign := shard.catalog.existing(name)):
        catalogs = [each.catalog for each in read_outlines(cluster, layout, layout.readable_shards)]
        names = [each for catalog in catalogs for each in filter(catalog.existing, catalog.campaigns)]
        raise AdbanditError(f"There is no campaign {name!r}. {suggest(name, names)}")
    return layout, shard, campaign
