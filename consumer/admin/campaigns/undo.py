"""`adbandit undo`: takes back a campaign's last change."""

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from adbandit._money import as_decimal
from consumer.admin.campaigns import features
from consumer.admin.campaigns.editor import Editor
from consumer.admin.campaigns.ended import refuse_if_made_final
from consumer.admin.campaigns.finding import find_campaign
from consumer.admin.campaigns.lock import locked
from consumer.admin.campaigns.sending import Sent, send
from consumer.clock import Clock
from consumer.config.settings import Settings
from consumer.learner.campaigns.changes import MOST_UNDOS
from consumer.learner.commands.undo import Undo
from consumer.storage import quick
from consumer.storage.restore import StartingPoint
from consumer.storage.snapshot import Depth
from consumer.storage.state import read_outlines, read_shards
from consumer.storage.topics import Layout


def undo(cluster: Cluster, settings: Settings, name: str, clock: Clock, dry_run: bool = False) -> Sent:
    layout, shard, campaign = find_campaign(cluster, settings, name)
    if not (last := shard.changes.last(name)):
        kept = f"Its last {MOST_UNDOS} changes are kept, until a reshard, an import with ids or a final result."
        raise AdbanditError(f"{name} has nothing to undo. {kept}")
    lines = [f"Taking back from {name}: {last.text}."]
    if not last.declared:
        lines.append("It is no longer served.")
    if last.replaces_counts and last.is_first:
        lines.append("Whatever it has counted since stays in its totals, without dates or segments.")
    if last.spec and last.spec.ends != campaign.spec.ends and last.spec.bounds_ms(last.spec.zone)[1] <= clock.now_ms():
        lines.append("That end has passed. What it has counted until now stays in its result.")
    spec = last.spec or campaign.spec
    if last.replaces_counts or last.from_id is not None or spec.currency != campaign.spec.currency:
        lines += _orders_lost_by_undo(cluster, layout, shard.number, name)
    if dry_run:
        return Sent(lines, {})
    ends = {}
    if spec.context != campaign.spec.context:
        editor = Editor.open(cluster, settings, clock, layout)
        with locked(editor):
            ends = features.tell_shards(cluster, layout, editor.shards, {name: spec}, clock)
    ends |= send(cluster, settings, layout, {shard.number: Undo(campaign=name, number=last.number)}, clock)
    [after] = read_outlines(cluster, layout, [shard.number])
    refuse_if_made_final(shard, after, name)
    if last.number in (each.number for each in after.changes.undoable.get(name, [])):
        raise AdbanditError(f"{name} was changed at the same moment, so nothing was undone. See `adbandit changes`.")
    return Sent(lines, ends)


def _orders_lost_by_undo(cluster: Cluster, layout: Layout, number: int, name: str) -> list[str]:
    [shard] = read_shards(cluster, layout, quick.for_one_campaign, [number], Depth.COUNTS)
    if shard.skims and (last := shard.changes.last(name)):
        if not shard.counts.currencies_may_clash(shard.catalog.campaigns[name], last):
            return []
        [shard] = read_shards(cluster, layout, StartingPoint.shard, [number], Depth.WHOLE)
    campaign, counts, last = shard.catalog.campaigns[name], shard.counts, shard.changes.last(name)
    if not last or not counts.currencies_clash(campaign, last):
        return []
    since, currency = counts.revenue(campaign) - last.revenue_after, counts.currency(campaign)
    if since != shard.join.conversions.book.revenue(campaign.number):
        raise AdbanditError(
            f"{name} has had orders in {currency} since that change, and had another currency before. Not all of "
            "them can be taken out again, so nothing was undone."
        )
    return [f"Its orders in {currency} since then, of {as_decimal(since):,.2f}, no longer count."] if since else []
