"""The answers as sentences that an analyst can repeat."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from policies.answers.answer import Finding
from policies.answers.gain import Gain
from policies.answers.segment_rows import FeatureFinding
from policies.counts.evidence import Reward
from policies.inference.verdict import TIE_MARGIN

MOST_NAMES = 6
LEVEL = 0.0005  # A smaller lift is printed as zero.
HOW = {
    "holdout": "measured against the holdout",
    "model": "estimated",
    "probabilities": "estimated from the logged probabilities",
}
RATES = {"clicks": "click rate", "conversions": "conversion rate", "revenue": "revenue per impression"}
EVENTS = {"clicks": "clicks", "conversions": "conversions", "revenue": "orders"}


def headline(finding: Finding) -> str:
    if finding.verdict == "winner":
        return f"{finding.leader} is the winner"
    if finding.depends_on:
        return f"the best ad depends on {_listed(finding.depends_on)}"
    return "it is a tie" if finding.verdict == "tie" else "no clear winner yet"


def is_level(finding: Finding) -> bool:
    return finding.lift is not None and abs(finding.lift) < LEVEL


def needs_events(reward: Reward) -> str:
    return f"To settle it, the ads need {EVENTS[reward]} while they run side by side."


def too_early(finding: Finding) -> bool:
    """Whether the leader is only a name, because it has no events beside the runner-up."""
    return finding.lift is None and finding.lift_interval == (-1, None)


def verdict_in_words(finding: Finding, proving: bool = False, rates: str = "") -> str:
    """`proving`: the campaign has the policy `prove` already. `rates` is a sentence to go before the lift."""
    return " ".join([*_outcome(finding, proving, f"{rates} {_lift(finding)}".strip()), *_conditions(finding)])


def decimals(rates: Iterable[float]) -> int:
    """For percentages: enough to give the highest three digits, and to tell it from the next."""
    top, second, *_ = [*sorted(set(rates), reverse=True), 0, 0]
    least = max(2, 2 - math.floor(math.log10(100 * top))) if top else 2
    return next((places for places in range(least, least + 3) if f"{top:.{places}%}" != f"{second:.{places}%}"), least)


def percents(rates: Sequence[float]) -> list[str]:
    return [f"{rate:.{decimals(rates)}%}" for rate in rates]


def gain_in_words(gain: Gain | None, reward: Reward = "clicks") -> str:
    if not gain:
        few = "too few orders, or too uneven ones," if reward == "revenue" else f"too few {reward}"
        return f"There are {few} to say what was gained over an even split."
    places = 2 * (reward == "revenue" and max(map(abs, gain.estimate)) < 100)
    amount, low, high = (round(each, places) + 0.0 for each in gain.estimate)
    unit, how = "in revenue" if reward == "revenue" else reward, HOW[gain.method]
    span = f"between {low:+,.{places}f} and {high:+,.{places}f}"
    if low == high == 0:
        return "The traffic has been split evenly, so nothing was gained or lost."
    if low <= 0 <= high:
        return f"No gain over an even split is shown yet: it is {span} {unit}, {how}."
    return f"About {amount:+,.{places}f} {unit} against an even split ({span}), {how}."


def reward_rates(rates: Sequence[float], reward: Reward, places: int) -> list[str]:
    """Revenue is shown per thousand impressions."""
    return [f"{1000 * rate:,.2f}" if reward == "revenue" else f"{rate:.{places}%}" for rate in rates]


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


def _outcome(finding: Finding, proving: bool, lift: str) -> Iterator[str]:
    leader = finding.leader
    if leader is None:
        yield "There is no clear winner yet: fewer than two ads have been shown."
    elif finding.depends_on:
        yield f"There is no single winner: the best ad depends on {_listed(finding.depends_on)}."
        yield f"For the audience as a whole, {leader} leads."
        return
    elif finding.verdict == "winner":
        yield f"{leader} is the winner. {lift} The gap is too large to be chance."
    elif finding.verdict == "tie":
        yield (
            f"It is a tie: {_listed(finding.tied)} {'is' if len(finding.tied) == 1 else 'are'} within "
            f"{TIE_MARGIN:.0%} of {leader}'s {RATES[finding.reward]}, so there is no need to wait."
        )
    elif finding.favoured_now is not None:
        latest = f"the latest {EVENTS[finding.reward]}"
        yield f"There is no clear winner: {leader} was ahead, but {latest} favour {finding.favoured_now}."
        return
    elif too_early(finding):
        yield f"There is no clear winner yet. There are too few {EVENTS[finding.reward]} to compare the ads."
    else:
        standing = f"is level with {finding.runner_up}" if is_level(finding) else "leads"
        yield f"There is no clear winner yet. {leader} {standing}. {lift}"
    if finding.beaten and finding.verdict != "winner":
        yield f"{leader} has already beaten {_listed(finding.beaten)}."
    if finding.verdict == "open" and leader is not None:
        yield from _what_would_settle_it(finding, proving)


def _lift(finding: Finding) -> str:
    (low, high), rate = finding.lift_interval or (-1, None), RATES[finding.reward]
    if low < -0.99 and high is None:
        return f"It has too few {EVENTS[finding.reward]} beside {finding.runner_up} for the two to be compared."
    span = f"at least {_signed(low)}" if high is None else f"between {_signed(low)} and {_signed(high)}"
    if finding.lift is None:
        rival = f"{finding.runner_up}, which has no {EVENTS[finding.reward]} beside it"
        return f"Its lift in {rate} over {rival}, is {span}."
    return f"Its lift in {rate} over {finding.runner_up} is {_signed(finding.lift)} ({span})."


def _what_would_settle_it(finding: Finding, proving: bool) -> Iterator[str]:
    now, with_prove = finding.impressions_needed, finding.impressions_needed_with_prove
    if not proving and with_prove and (not now or with_prove < 0.7 * now):
        present = f"It would take about {now:,} more impressions" if now else "It will not be settled"
        yield f'{present} at the present split, but about {with_prove:,} would settle it with policy = "prove".'
    elif now:
        yield f"If the rates hold, about {now:,} more impressions would settle it."
    else:
        yield needs_events(finding.reward)


def _conditions(finding: Finding) -> Iterator[str]:
    if finding.changed:
        yield "The ads' rates have changed against each other, so only the time since then is counted."
    if finding.leader is not None:
        if finding.left_out:
            yield f"Left out, because never shown or not running: {_listed(finding.left_out)}."
        if not finding.visitors_known:
            yield "Without visitor ids, this takes each impression for a new person."


def _signed(share: float) -> str:
    return f"{share:+.1%}" if abs(share) < 0.1 else f"{share:+,.0%}"


def _listed(names: list[str]) -> str:
    shown = names if len(names) <= MOST_NAMES else [*names[: MOST_NAMES - 1], f"{len(names) - MOST_NAMES + 1:,} more"]
    return shown[0] if len(shown) == 1 else f"{', '.join(shown[:-1])} and {shown[-1]}"
