"""Replaces a campaign's counts, for a reset or an import, and brings them back for an undo.

What a change took from the counts is set aside as a history of its own, which an undo adds to the present one.
"""

from itertools import zip_longest

from consumer.journal.exported_campaign import ExactTotals, ExportedCampaign, exact_totals, undated_history
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.campaigns.changes import Undoable
from consumer.learner.counts.following import shelve_removed_ads
from consumer.learner.counts.packed_history import fingerprint
from consumer.learner.counts.totals import ShardCounts
from policies.counts.left_out.sifted import SiftedHistory
from policies.counts.packing import arrays_of
from policies.counts.parts.switches import Switches


def replace(
    counts: ShardCounts, campaign: Campaign, exported: ExportedCampaign | None, from_id: int, undoable: Undoable | None
) -> None:
    """With the exported counts, or with nothing. `undoable` is the change that does this, if it can be undone."""
    shelve_removed_ads(counts, campaign)  # An import may have brought thousands.
    history = exported.history_of(list(campaign.slots)) if exported else SiftedHistory()
    counts.visitors.adopt(campaign, exported)
    if exported:
        counts.restricted.adopt(campaign, exported.restricted, from_id)
    if exported and exported.history:
        history.recode(counts.vocabulary.adopt(campaign.number, exported.history.features, from_id))
    if undoable:
        undoable.from_id = int(counts.by_campaign["from_id"][campaign.number])
        _set_aside(counts, undoable, counts.history(campaign), history)
    counts.start_from(campaign, history, from_id)
    if undoable:
        undoable.revenue_after = counts.revenue(campaign)


def restore(counts: ShardCounts, campaign: Campaign, undone: Undoable, next_id: int) -> None:
    assert undone.from_id is not None
    if undone.brought is not None:
        _take_back_totals(counts, campaign, undone.brought, next_id)
        return
    history = counts.history(campaign)
    if switches := history.part(Switches):
        switches.forget_the_start()
    history.exclude(undone.excluded)
    counts.start_from(campaign, history.plus(counts.histories.of(-undone.number)), undone.from_id)
    counts.set_currency(campaign, counts.counted_currency(-undone.number))


def _set_aside(counts: ShardCounts, undoable: Undoable, old: SiftedHistory, new: SiftedHistory) -> None:
    if undoable.is_first:
        undoable.brought = exact_totals(new)  # The difference would be a second copy of all that came.
        return
    difference = old.plus(new, -1)
    if fingerprint(arrays_of(old)) == fingerprint(arrays_of(new)):  # Each hour would be there with both signs.
        difference = difference.copy_without_logs()
    counts.histories.replace(-undoable.number, difference)
    counts.histories.put_away(-undoable.number)


def _take_back_totals(counts: ShardCounts, campaign: Campaign, brought: list[ExactTotals], from_id: int) -> None:
    """What has been counted since stays, without its dates and segments. So no click or refund can join it any more."""
    currency, since = counts.counted_currency(campaign.number), []
    for now, then in zip_longest(exact_totals(counts.history(campaign)), brought, fillvalue=(0, 0, 0, 0)):
        since.append((now[0] - then[0], now[1] - then[1], now[2] - then[2], now[3] - then[3]))
    counts.start_from(campaign, undated_history(since) if any(map(any, since)) else SiftedHistory(), from_id)
    counts.set_currency(campaign, currency)
