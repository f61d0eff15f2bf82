"""How far a campaign's time has come while no event has told it so. Its result waits for windows by that."""

from consumer.config.limits import NEVER
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.counts.packed_history import Fact
from consumer.learner.shard import Shard
from policies.counts.left_out.sifted import AFTER_END
from policies.counts.zone import HOUR_MS

LEAST_QUIET_MS = 20_000


def quiet_until_ms(shard: Shard, campaign: Campaign, complete_until_ms: int) -> int:
    """A campaign's time is that of its events, which may be a replay. Once they stop, the real time takes over.

    This is a time by which nothing more had come, or 0 while events are coming. It moves in ever longer steps, and
    stops once every window has closed, so that a result seldom has to be worked out again.
    """
    if campaign.is_final:
        return all_closed_ms(shard, campaign)
    until_ms = _quiet_until_ms(shard, campaign, complete_until_ms)
    if campaign.ending and (after_end := shard.counts.history(campaign).apart.get(AFTER_END)):
        # Events from after the end are not in the result, but they show how far its time has come.
        reached_ms = min(int(after_end.latest[0]), complete_until_ms)
        until_ms = max(until_ms, _in_steps(campaign, campaign.end_ms, reached_ms))
    return until_ms


def all_closed_ms(shard: Shard, campaign: Campaign) -> int:
    """A time at which no impression of an ended campaign waits any longer."""
    if campaign.is_final:  # No queued event is in its result, so its history can stay packed.
        newest_ms = shard.counts.histories.fact(campaign.number, Fact.NEWEST_MS)
    else:
        newest_ms = int(shard.counts.history(campaign).latest[-1])
    return _in_steps(campaign, max(campaign.end_ms, newest_ms), NEVER)


def _quiet_until_ms(shard: Shard, campaign: Campaign, complete_until_ms: int) -> int:
    heard_ms = int(shard.counts.by_campaign["heard_ms"][campaign.number])
    if not heard_ms:  # After a reshard, an import or an upgrade.
        heard_ms = max(shard.outline.born_ms, shard.counts.histories.fact(campaign.number, Fact.NEWEST_MS))
    return _in_steps(campaign, heard_ms, complete_until_ms)


def _in_steps(campaign: Campaign, heard_ms: int, now_ms: int) -> int:
    windows, quiet_ms = campaign.windows, now_ms - heard_ms
    longest_ms = windows.order_ms if campaign.reward.needs_conversions else windows.click_ms
    if quiet_ms < LEAST_QUIET_MS:
        return 0
    step_ms = min(LEAST_QUIET_MS << (quiet_ms // LEAST_QUIET_MS).bit_length() - 1, HOUR_MS)
    return heard_ms + min(quiet_ms - quiet_ms % step_ms, longest_ms + HOUR_MS)
