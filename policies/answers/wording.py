"""The answers as sentences that an analyst can repeat."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from enum import Enum, auto
from typing import NamedTuple

from policies.answers.choice_wording import chance_text, figures_in_words, lead_in_words, loss_in_words
from policies.answers.control_wording import baseline
from policies.answers.finding import Finding, Obstacle, SilentHours, WrongSplit
from policies.answers.gain import Gain, NoGain
from policies.answers.segment_rows import FeatureFinding
from policies.counts.zone import UTC, Zone
from policies.inference.verdict import TIE_MARGIN
from policies.inference.visitors import FEWEST_GROUPS
from policies.rewards import DEFAULT_REWARD, REWARDS
from policies.rewards.reward import Reward

MOST_NAMES = 6
OUT_OF_REACH: dict[Obstacle, str] = {
    "end": "At its present traffic, the campaign will probably end before this is settled.",
    "caps": "The ads' caps probably leave too few impressions to settle it.",
    "pace": "At its present traffic, it would take months or more to settle it.",
    "size": "It would take many times the impressions so far to settle it.",
}
NO_CHANCE = "So no chance of being the best is given."
HOW = {
    "holdout": "measured against the holdout",
    "model": "estimated",
    "probabilities": "estimated from the logged probabilities",
}


class Role(Enum):
    HEADLINE = auto()  # It only says who won or leads, which a page has in its heading.
    REASON = auto()
    CONDITION = auto()  # What the verdict rests on, or leaves out.
    NO_FORECAST = auto()  # It stands in for the number of impressions that would settle the verdict.


class Sentence(NamedTuple):
    text: str
    role: Role = Role.REASON


def headline(finding: Finding) -> str:
    if finding.verdict == "winner":
        return f"{finding.leader} is the winner"
    if finding.wrong_split_now:
        return "the ads cannot be compared"
    if finding.depends_on:
        return f"the best ad depends on {_listed(finding.depends_on)}"
    if finding.also_leads is not None:
        return "the lead comes and goes"
    if finding.only_running is not None:
        return f"only {finding.only_running} is still running"
    if finding.verdict == "tie":
        return "it is a tie"
    if finding.chance_best is None:
        return no_winner(finding)
    return f"{finding.leader} leads ({chance_text(finding.chance_best)} likely to be best), {no_winner(finding)}"


def no_winner(finding: Finding) -> str:
    return "no clear winner yet" if finding.more_to_come else "no clear winner"


def _awaited(finding: Finding) -> str:
    """What a verdict that only waits is waiting for."""
    if finding.waits_for == "week":
        return "it has not led for a whole week"
    return "orders and refunds may still come" if finding.waits_for == "orders" else "some ads' clicks may come later"


def verdict_sentences(finding: Finding, proving: bool = False, rates: str = "", zone: Zone = UTC) -> list[Sentence]:
    """`proving`: the campaign has the policy `prove` already. `rates` replaces the sentence with the two rates."""
    lift = Sentence(f"{rates or _rates(finding)} {_lift(finding)}".strip())
    conditions = [Sentence(text, Role.CONDITION) for text in _conditions(finding, zone)]
    return [*_outcome(finding, proving, lift, zone), *conditions]


def verdict_in_words(finding: Finding, proving: bool = False, rates: str = "", zone: Zone = UTC) -> str:
    return " ".join(sentence.text for sentence in verdict_sentences(finding, proving, rates, zone))


def decimals(rates: Iterable[float]) -> int:
    """For percentages: enough to give the highest three digits, and to tell it from the next."""
    top, second, *_ = [*sorted(set(map(abs, rates)), reverse=True), 0, 0]
    least = max(2, 2 - math.floor(math.log10(100 * top))) if top else 2
    return next((places for places in range(least, least + 3) if f"{top:.{places}%}" != f"{second:.{places}%}"), least)


def percents(rates: Sequence[float]) -> list[str]:
    return [f"{rate:.{decimals(rates)}%}" for rate in rates]


def gain_in_words(
    gain: Gain | None,
    reward: Reward = DEFAULT_REWARD,
    why_not: NoGain | None = None,
    control: str | None = None,
    more_to_come: bool = True,
) -> str:
    against = baseline(control)
    if why_not == "wear":
        tire = "visitors tire of the ads, so under another split each ad would have had other rates"
        return f"The gain cannot be estimated: {tire}. A holdout measures it."
    if why_not == "control":
        return f"The gain cannot be estimated, since {control} has not been shown."
    if why_not == "split":
        return "The gain cannot be estimated while the split is wrong."
    if why_not == "late":
        late = "some ads' orders or refunds" if reward.needs_conversions else "some ads' clicks"
        return f"The gain cannot be estimated yet: {late} come later than those of others, and most are still to come."
    if not gain:
        return f"This campaign has had {reward.too_little} to say what was gained over {against}."
    places = reward.places_for(max(map(abs, gain.estimate)))
    amount, low, high = (round(each, places) + 0.0 for each in gain.estimate)
    unit, how = reward.unit, HOW[gain.method]
    span = f"between {low:+,.{places}f} and {high:+,.{places}f}"
    if low == high == 0:
        served = "The traffic has been split evenly" if control is None else f"No ad has taken the place of {control}"
        return f"{served}, so nothing was gained or lost."
    if low <= 0 <= high:
        return f"No gain over {against} is shown{' yet' if more_to_come else ''}: it is {span} {unit}, {how}."
    return f"About {amount:+,.{places}f} {unit} against {against} ({span}), {how}."


def wrong_split_in_words(split: WrongSplit, zone: Zone) -> str:
    places = 0 if split.due_share - split.share > 0.05 else 1
    share, due = (f"{each:.{places}%}" for each in (split.share, split.due_share))
    shares = f"{share} of the impressions, where the logged probabilities give it {due}"
    too_many = "" if split.favoured is None else f", and {split.favoured} has had too many"
    since = f"Since {_moment(split.start, zone)}, " if split.start else ""
    return f"{since}{split.ad} has had {shares}{too_many}."


def unheard_in_words(unheard: Mapping[str, int]) -> str:
    by_ad = _listed([f"{count:,} of {ad}" for ad, count in unheard.items()])
    return f"The rates leave out the impressions from times when no orders were reported: {by_ad}."


def context_in_words(context: Mapping[str, FeatureFinding]) -> str:
    sentences = []
    if matter := [name for name, feature in context.items() if feature.matters]:
        sentences.append(f"The ads compare differently by {_listed(matter)}.")
    if others := [name for name, feature in context.items() if not feature.matters and feature.values]:
        sentences.append(f"No difference is shown by {_listed(others)}.")
    without_values = {name: feature for name, feature in context.items() if not feature.values}
    if absent := [name for name, each in without_values.items() if each.other_impressions and not each.unnamed_values]:
        sentences.append(f"No impression has had a value for {_listed(absent)}.")
    if rare := [name for name, each in without_values.items() if each.unnamed_values and not each.too_many_values]:
        sentences.append(f"No value of {_listed(rare)} is shared by enough visitors to be named yet.")
    for name in (name for name, feature in context.items() if feature.too_many_values):
        sentences.append(f"Most values of {name} are too rare to learn from. If it is an id, take it out of `context`.")
    return " ".join(sentences)


def _outcome(finding: Finding, proving: bool, lift: Sentence, zone: Zone) -> Iterator[Sentence]:
    leader, reward = finding.leader, REWARDS[finding.reward]
    undecided = Sentence(f"There is {no_winner(finding)}.", Role.HEADLINE)
    if split := finding.wrong_split_now:
        yield Sentence(f"No winner can be named: {headline(finding)}.", Role.HEADLINE)
        yield Sentence(wrong_split_in_words(split, zone))
        yield Sentence("Lost impressions or a cache cause that.")
        if finding.more_to_come:
            yield Sentence("Once it is mended, the time since then can be judged.")
        return
    if (last := finding.only_running) is not None:
        yield Sentence(f"There is nothing to choose between: {headline(finding)}.", Role.HEADLINE)
        if finding.was_beaten_by is not None:
            yield Sentence(f"While {finding.was_beaten_by} ran, it did better than {last}.")
        return
    if leader is None:
        had = "had a first view from a visitor" if finding.first_views_only else "impressions that can be compared"
        yield from (undecided, Sentence(f"Fewer than two ads have {had}."))
    elif finding.also_leads is not None and not finding.depends_on:
        yield from _lead(finding, "Over the whole time, ", Role.REASON)
        yield Sentence(f"There is no single winner: {headline(finding)}.", Role.HEADLINE)
        yield Sentence(f"{finding.also_leads} does better {finding.also_leads_when}.")
        yield lift
        return
    elif finding.depends_on:
        yield from _lead(finding, "For the audience as a whole, ", Role.REASON)
        yield Sentence(f"There is no single winner: {headline(finding)}.", Role.HEADLINE)
        return
    elif finding.verdict == "winner":
        yield Sentence(f"{headline(finding)}.", Role.HEADLINE)
        yield lift
        yield Sentence("The gap is too large to be chance.")
    elif finding.verdict == "tie":
        yield Sentence(
            f"It is a tie: {_listed(finding.tied)} {'is' if len(finding.tied) == 1 else 'are'} within "
            f"{TIE_MARGIN:.0%} of {leader}'s {reward.rate}, so there is no need to wait."
        )
    elif finding.favoured_now is not None:
        latest = f"the latest {reward.events}"
        yield undecided
        yield Sentence(f"{leader} was ahead, but {latest} favour {finding.favoured_now}. {NO_CHANCE}")
        return
    elif finding.too_early:
        yield undecided
        if finding.runner_up not in finding.never_beside:
            yield Sentence(_lack(finding))
    else:
        yield from _lead(finding, "", Role.REASON if finding.chance_best is None else Role.HEADLINE)
        yield undecided
        if finding.runner_up not in finding.never_beside:
            yield lift
    if finding.verdict != "open" and (figures := figures_in_words(finding)):
        yield Sentence(figures)
    if finding.beaten and finding.verdict != "winner":
        yield Sentence(f"{leader} has already beaten {_listed(finding.beaten)}.")
    if finding.verdict == "open" and leader is not None:
        if hindrance := _hindrance(finding):
            yield Sentence(hindrance)
        elif finding.more_to_come:
            yield from _what_would_settle_it(finding, proving)


def _lead(finding: Finding, opening: str, role: Role) -> Iterator[Sentence]:
    yield Sentence(f"{opening}{lead_in_words(finding)}", role)
    if loss := loss_in_words(finding):
        yield Sentence(loss)


def _lack(finding: Finding) -> str:
    pair, events = f"{finding.leader} and {finding.runner_up}", REWARDS[finding.reward].events
    return {
        "company": f"{pair} have not run side by side, so they cannot be compared.",
        "impressions": f"{pair} have had too few impressions side by side to be compared.",
        "misses": "Nearly every impression was clicked, so the ads cannot be told apart.",
        "earnings": "No ad's orders have earned anything, so the ads cannot be compared.",
    }.get(finding.lacks or "", f"There are too few {events} to compare the ads.")


def _rates(finding: Finding) -> str:
    if not finding.compared_rates or finding.lacks:
        return ""
    reward = REWARDS[finding.reward]
    own, other = (reward.rate_text(rate, decimals(finding.compared_rates)) for rate in finding.compared_rates)
    rate = "revenue per 1,000 impressions" if reward.is_money else reward.rate
    return f"Side by side, {finding.leader}'s {rate} is {own} against {other} for {finding.runner_up}."


def _lift(finding: Finding) -> str:
    low, high = finding.lift_interval or (-1, None)
    rate = REWARDS[finding.reward].rate
    if finding.lacks:
        return _lack(finding)
    span = f"at least {_signed(low)}" if high is None else f"between {_signed(low)} and {_signed(high)}"
    if finding.lift is None:
        rival = f"{finding.runner_up}, which has no {finding.reward} beside it"
        return f"Its lift in {rate} over {rival}, is {span}."
    return f"Its lift in {rate} over {finding.runner_up} is {_signed(finding.lift)} ({span})."


def _hindrance(finding: Finding) -> str | None:
    """What keeps a verdict open, if that is not a want of impressions."""
    if finding.too_many_restricted:
        unknown = "Many lists of eligible ads could not be used, so it is not known whether an ad had a better audience"
        return f"{unknown}. {NO_CHANCE} `adbandit check` says what is wrong with the lists, and `reset` starts again."
    if silent := [ad for ad in finding.silent_now if ad in (finding.leader, finding.runner_up)]:
        stopped = f"It cannot be settled while the clicks of {_listed(silent)} have stopped."
        return f"{stopped} {NO_CHANCE}" if finding.leader in silent else stopped
    if finding.took_turns:
        return (
            "The ads took turns, so the chance compares them within each hour. Only ads that run side by side can win."
        )
    if finding.never_beside:
        how = "been eligible for the same visitors as" if finding.among_eligible else "run side by side with"
        return f"{finding.leader} has not {how} {_listed(finding.never_beside)}, so they cannot be compared."
    if finding.only_waits:
        return f"The counts so far would settle it, but {_awaited(finding)}.{_when_settled(finding)}"
    return None


def _what_would_settle_it(finding: Finding, proving: bool) -> Iterator[Sentence]:
    now, with_prove = finding.impressions_needed, finding.impressions_needed_with_prove
    if not proving and with_prove and (not now or with_prove < 0.7 * now):
        if now:
            sooner = f'about {with_prove:,} would settle it with policy = "prove"'
            yield Sentence(f"It would take about {now:,} more impressions at the present split, but {sooner}.")
        else:
            sooner = f'about {with_prove:,} more impressions would settle it with policy = "prove"'
            yield Sentence(f"It is unlikely to be settled at the present split, but {sooner}.")
    elif finding.seen_by_few:
        few = f"fewer than about {FEWEST_GROUPS} visitors have seen {_listed(finding.seen_by_few)}"
        yield Sentence(f"To settle it, more people must see the ads: {few}.", Role.NO_FORECAST)
    elif now:
        yield Sentence(f"If the rates hold, about {now:,} more impressions would settle it.")
    elif finding.lacks:
        events = "impressions" if finding.lacks in ("impressions", "misses") else REWARDS[finding.reward].events
        yield Sentence(f"To settle it, the ads need {events} while they run side by side.", Role.NO_FORECAST)
    elif finding.out_of_reach:
        yield Sentence(OUT_OF_REACH[finding.out_of_reach])


def _when_settled(finding: Finding) -> str:
    if not finding.settles_on:
        return ""
    if finding.waits_for == "clicks" and finding.settles_on == finding.last_day:
        return " It can be settled shortly."
    condition = ", if the ads keep running" if finding.waits_for == "week" else ""
    return f" It can be settled on {_day(finding.settles_on)}{condition}."


def _conditions(finding: Finding, zone: Zone) -> Iterator[str]:
    if finding.waits_for == "orders" and finding.settles_on and not finding.only_waits:
        yield f"Orders for the impressions so far can come until {_day(finding.settles_on)}."
    if finding.waits_for == "clicks" and not finding.only_waits:
        yield "Some ads' clicks come later than those of others, so the latest impressions say little yet."
    if over := [each for each in finding.wrong_splits if each.end]:
        times = [
            f"from {_moment(each.start, zone)} to {_moment(str(each.end), zone)}, when {each.ad} was short"
            for each in over
        ]
        yield f"Left out, because the split did not match the probabilities: the time {_listed(times)}."
    if finding.waits_for in ("orders", "clicks") and finding.chance_best is not None:
        yield f"The chance allows for {finding.waits_for} that may still come."
    if finding.changed:
        yield "The ads' rates have changed against each other, so only the time since then is counted."
    if finding.first_day and finding.last_day:
        first, last = _day(finding.first_day), _day(finding.last_day)
        days = f"of {last}" if first == last else f"from {first} to {last}"
        is_long = (date.fromisoformat(finding.last_day) - date.fromisoformat(finding.first_day)).days > 7
        too_few_days = ", which is not yet a whole week" if finding.more_to_come else ", which is less than a week"
        short = ", which do not cover every day of the week" if is_long else too_few_days
        yield f"This rests on the impressions {days}{'' if finding.whole_week else short}."
        if finding.verdict != "open" and REWARDS[finding.reward].needs_conversions:
            yield "Impressions whose orders may still come are not used."
    if finding.leader is not None:
        for why, ads in (
            ("never shown, paused, removed or past a limit", finding.left_out),
            ("of too few impressions", finding.too_few_impressions),
            ("hardly ever shown beside the others", finding.ran_alone),
        ):
            if ads:
                yield f"Left out, because {why}: {_listed(ads)}."
        if ahead := finding.left_out_ahead:
            rate = REWARDS[finding.reward].rate
            yield f"Though left out, {_listed(ahead)} had a higher {rate} than {finding.leader}."
        if finding.silent_hours:
            hours = _listed([_silent_hours(each, zone) for each in finding.silent_hours])
            yield f"Left out, because next to no clicks came where many were due: {hours}."
        if finding.not_running:
            yield f"No longer running: {_listed(finding.not_running)}."
        if finding.first_views_only:
            yield "Visitors tire of the ads, so only each visitor's first view is compared."
        if finding.among_eligible:
            yield "Two ads are compared only on the visitors for whom both were eligible."
        if not finding.visitors_known:
            yield "Without visitor ids, this takes each impression for a new person."


def _day(text: str) -> str:
    day = date.fromisoformat(text)
    return f"{day.day} {day:%b %Y}"


def _silent_hours(hours: SilentHours, zone: Zone) -> str:
    start = _moment(hours.start, zone)
    when = f"from {start} to {_moment(hours.end, zone)}" if hours.end else f"since {start}"
    return f"the impressions of {hours.ad} {when}"


def _moment(text: str, zone: Zone) -> str:
    return zone.time_text(round(1000 * datetime.fromisoformat(text).timestamp()))


def _signed(share: float) -> str:
    return f"{share:+.1%}" if abs(share) < 0.1 else f"{share:+,.0%}"


def _listed(names: list[str]) -> str:
    shown = names if len(names) <= MOST_NAMES else [*names[: MOST_NAMES - 1], f"{len(names) - MOST_NAMES + 1:,} more"]
    return shown[0] if len(shown) == 1 else f"{', '.join(shown[:-1])} and {shown[-1]}"
