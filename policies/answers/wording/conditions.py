"""What an answer rests on, and what it leaves out."""

from collections.abc import Iterator, Mapping
from datetime import date

from policies.answers.finding import Finding, SilentHours, WrongSplit
from policies.answers.wording.phrases import day_text, listed, moment_text
from policies.counts.zone import Zone
from policies.rewards import REWARDS


def conditions(finding: Finding, zone: Zone) -> Iterator[str]:
    yield from _of_times(finding, zone)
    if finding.first_day and finding.last_day:
        yield _days_used(finding, finding.first_day, finding.last_day)
        if finding.verdict != "open" and REWARDS[finding.reward].needs_conversions:
            yield "Impressions whose orders may still come are not used."
    if finding.leader is not None:
        yield from _of_ads(finding, zone)
        yield from _of_visitors(finding)


def wrong_split_in_words(split: WrongSplit, zone: Zone) -> str:
    places = 0 if split.due_share - split.share > 0.05 else 1
    share, due = (f"{each:.{places}%}" for each in (split.share, split.due_share))
    shares = f"{share} of the impressions, where the logged probabilities give it {due}"
    too_many = "" if split.favoured is None else f", and {split.favoured} has had too many"
    since = f"Since {moment_text(split.start, zone)}, " if split.start else ""
    return f"{since}{split.ad} has had {shares}{too_many}."


def unheard_in_words(unheard: Mapping[str, int]) -> str:
    by_ad = listed([f"{count:,} of {ad}" for ad, count in unheard.items()])
    return f"The rates leave out the impressions from times when no orders were reported: {by_ad}."


def _of_times(finding: Finding, zone: Zone) -> Iterator[str]:
    if finding.waits_for == "orders" and finding.settles_on and not finding.only_waits:
        yield f"Orders for the impressions so far can come until {day_text(finding.settles_on)}."
    if finding.waits_for == "clicks" and not finding.only_waits:
        yield "Some ads' clicks come later than those of others, so the latest impressions say little yet."
    if over := [each for each in finding.wrong_splits if each.end]:
        times = [
            f"from {moment_text(each.start, zone)} to {moment_text(str(each.end), zone)}, when {each.ad} was short"
            for each in over
        ]
        yield f"Left out, because the split did not match the probabilities: the time {listed(times)}."
    if finding.waits_for in ("orders", "clicks") and finding.chance_best is not None:
        yield f"The chance allows for {finding.waits_for} that may still come."
    if finding.changed:
        yield "The ads' rates have changed against each other, so only the time since then is counted."


def _days_used(finding: Finding, first_day: str, last_day: str) -> str:
    first, last = day_text(first_day), day_text(last_day)
    days = f"of {last}" if first == last else f"from {first} to {last}"
    if finding.whole_week:
        remark = ""
    elif (date.fromisoformat(last_day) - date.fromisoformat(first_day)).days > 7:
        remark = ", which do not cover every day of the week"
    else:
        remark = ", which is not yet a whole week" if finding.more_to_come else ", which is less than a week"
    return f"This rests on the impressions {days}{remark}."


def _of_ads(finding: Finding, zone: Zone) -> Iterator[str]:
    for why, ads in (
        ("never shown, paused, removed or past a limit", finding.left_out),
        ("of too few impressions", finding.too_few_impressions),
        ("hardly ever shown beside the others", finding.ran_alone),
    ):
        if ads:
            yield f"Left out, because {why}: {listed(ads)}."
    if ahead := finding.left_out_ahead:
        rate = REWARDS[finding.reward].rate
        yield f"Though left out, {listed(ahead)} had a higher {rate} than {finding.leader}."
    if finding.silent_hours:
        hours = listed([_silent_hours(each, zone) for each in finding.silent_hours])
        yield f"Left out, because next to no clicks came where many were due: {hours}."
    if finding.not_running:
        yield f"No longer running: {listed(finding.not_running)}."


def _of_visitors(finding: Finding) -> Iterator[str]:
    if finding.first_views_only:
        yield "Visitors tire of the ads, so only each visitor's first view is compared."
    if finding.among_eligible:
        yield "Two ads are compared only on the visitors for whom both were eligible."
    if not finding.visitors_known:
        yield "Without visitor ids, this takes each impression for a new person."


def _silent_hours(hours: SilentHours, zone: Zone) -> str:
    start = moment_text(hours.start, zone)
    when = f"from {start} to {moment_text(hours.end, zone)}" if hours.end else f"since {start}"
    return f"the impressions of {hours.ad} {when}"
