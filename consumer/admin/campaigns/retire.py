"""`adbandit retire` and `adbandit delete`: stop serving campaigns, and erase them."""

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from consumer.admin.campaigns.finding import find_campaign
from consumer.admin.campaigns.sending import Sent, send
from consumer.clock import Clock
from consumer.config.settings import Settings
from consumer.learner.commands.delete import Delete


def delete(cluster: Cluster, settings: Settings, name: str, clock: Clock) -> Sent:
    layout, shard, campaign = find_campaign(cluster, settings, name)
    if campaign.declared:
        raise AdbanditError(f"{name} is being served. Take it out of the file and run `apply --prune` first.")
    ends = send(cluster, settings, layout, {shard.number: Delete(campaign=name)}, clock)
    return Sent([f"Deleted {name} and what it had learned."], ends)
