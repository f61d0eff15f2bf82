"""`adbandit exclude`: takes whole hours out of a campaign's weights and answers."""

from collections.abc import Iterator

import numpy as np
from pydantic import ValidationError

from adbandit._errors import AdbanditError
from adbandit._kafka.api import Cluster
from consumer.admin.campaigns.ended import refuse_if_final, refuse_if_too_late
from consumer.admin.campaigns.finding import find_campaign
from consumer.admin.campaigns.sending import Sent, send
from consumer.clock import Clock, iso_time
from consumer.config.limits import NO_LIMIT, Dated
from consumer.config.settings import Settings
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.commands.exclude import Exclude
from consumer.results.sections.apart import counts_in_words, hours_by_ad
from consumer.storage import quick
from consumer.storage.restore import StartingPoint
from consumer.storage.snapshot import Depth
from consumer.storage.state import read_shards
from policies.counts.kinds import IMPRESSIONS
from policies.counts.left_out.sifted import KEPT_MS, SiftedHistory, Stretch, merged
from policies.counts.zone import DAY_MS, HOUR_MS, Zone

MOST_DAYS_AHEAD, MOST_STRETCHES = 14, 500


def exclude(
    cluster: Cluster, settings: Settings, name: str, start: str, end: str, clock: Clock, dry_run: bool = False
) -> Sent:
    layout, outline, campaign = find_campaign(cluster, settings, name)
    refuse_if_final(campaign)
    zone, now_ms = campaign.spec.zone, clock.now_ms()
    start_ms, end_ms = _whole_hours(start, end, zone, now_ms)
    stretch, afterwards = zone.stretch_text(start_ms, end_ms), merged([*campaign.excluded, (start_ms, end_ms)])
    if afterwards == campaign.excluded:
        return Sent([f"{stretch} is excluded from {name} already."], {})
    if len(afterwards) > MOST_STRETCHES:
        raise AdbanditError(f"{name} has {MOST_STRETCHES} excluded stretches, which is the limit. Nothing was changed.")
    # Only the present counts can tell whether an old hour is still kept.
    opener = quick.for_one_campaign if start_ms > now_ms - KEPT_MS // 2 else StartingPoint.shard
    [shard] = read_shards(cluster, layout, opener, [outline.number], Depth.COUNTS)
    history = shard.counts.history(shard.catalog.campaigns[name])
    earliest_ms = history.excludable_from_ms()
    if earliest_ms is not None and start_ms < earliest_ms:
        raise AdbanditError(
            f"The earliest hour that can be excluded from {name} starts at {zone.time_text(earliest_ms)}. Older counts "
            "are no longer kept in full by hour, or never were. Nothing was changed."
        )
    lines = [f"Excluding {stretch} from the weights and the answers of {name}."]
    lines += _consequences(shard.catalog.campaigns[name], history, (start_ms, end_ms), now_ms)
    if shard.skims:
        lines.append("These numbers are as of the last snapshot.")
    if dry_run:
        return Sent(lines, {})
    command = Exclude(campaign=name, start_ms=start_ms, end_ms=end_ms)
    ends = send(cluster, settings, layout, {outline.number: command}, clock)
    refuse_if_too_late(cluster, layout, outline, name)
    return Sent([*lines, "The totals still count them. `adbandit undo` takes this back."], ends)


def _whole_hours(start: str, end: str, zone: Zone, now_ms: int) -> Stretch:
    """Every hour that the times touch."""
    given = {"starts": start, "ends": end}
    try:
        times = Dated(
            **{key: iso_time(now_ms) if text.strip().lower() == "now" else text for key, text in given.items()}
        )
        times.check_clock_changes(zone)
    except ValidationError as error:
        problem = error.errors()[0]
        flag, text = ("--from", start) if problem["loc"] == ("starts",) else ("--to", end)
        reason = problem["msg"].removeprefix("Value error, ").removesuffix(NO_LIMIT)
        raise AdbanditError(f"{flag} {reason}. It is {text!r}.") from None
    except ValueError as error:
        raise AdbanditError(f"{str(error).partition(': ')[2]}.") from None
    start_ms, end_ms = times.bounds_ms(zone)
    if end_ms <= start_ms:
        raise AdbanditError(f"--to is {zone.time_text(end_ms)}, which is not after --from, {zone.time_text(start_ms)}.")
    if end_ms > now_ms + MOST_DAYS_AHEAD * DAY_MS:
        raise AdbanditError(f"--to is {zone.time_text(end_ms)}. It may be at most {MOST_DAYS_AHEAD} days from now.")
    first_ms, last_ms = zone.hour_starts_ms(np.array([start_ms, end_ms - 1])).tolist()
    return first_ms, last_ms + HOUR_MS


def _consequences(campaign: Campaign, history: SiftedHistory, stretch: Stretch, now_ms: int) -> Iterator[str]:
    by_ad = hours_by_ad(history, list(campaign.slots), *stretch)
    if by_ad:
        yield f"That takes out {counts_in_words(by_ad, history.totals()[IMPRESSIONS].sum())}."
        if history.apart:
            yield "These numbers do not include what is left out already, as excluded or as a heavy visitor's surplus."
    elif stretch[0] <= now_ms:
        yield f"So far it uses no impression from those hours. Times without a zone are in {campaign.spec.zone.name}."
    if stretch[1] > now_ms:
        yield f"Events that are still to come are left out too, until {campaign.spec.zone.time_text(stretch[1])}."
