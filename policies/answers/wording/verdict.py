"""The verdict in words: who won or leads, and by how much."""

from collections.abc import Iterator

from policies.answers.finding import Finding
from policies.answers.wording.choice import chance_text, figures_in_words, lead_in_words, loss_in_words
from policies.answers.wording.conditions import conditions, wrong_split_in_words
from policies.answers.wording.outlook import NO_CHANCE, hindrance, what_would_settle_it
from policies.answers.wording.phrases import Role, Sentence, decimals, listed, signed
from policies.counts.zone import UTC, Zone
from policies.inference.verdict import TIE_MARGIN
from policies.rewards import REWARDS


def headline(finding: Finding) -> str:
    if finding.verdict == "winner":
        return f"{finding.leader} is the winner"
    if finding.wrong_split_now:
        return "the ads cannot be compared"
    if finding.depends_on:
        return f"the best ad depends on {listed(finding.depends_on)}"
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


def verdict_sentences(finding: Finding, proving: bool = False, rates: str = "", zone: Zone = UTC) -> list[Sentence]:
    """`proving`: the campaign has the policy `prove` already. `rates` replaces the sentence with the two rates."""
    lift = Sentence(f"{rates or _rates(finding)} {_lift(finding)}".strip())
    rests_on = [Sentence(text, Role.CONDITION) for text in conditions(finding, zone)]
    return [*_outcome(finding, proving, lift, zone), *rests_on]


def verdict_in_words(finding: Finding, proving: bool = False, rates: str = "", zone: Zone = UTC) -> str:
    return " ".join(sentence.text for sentence in verdict_sentences(finding, proving, rates, zone))


def _outcome(finding: Finding, proving: bool, lift: Sentence, zone: Zone) -> Iterator[Sentence]:
    if split := finding.wrong_split_now:
        yield Sentence(f"No winner can be named: {headline(finding)}.", Role.HEADLINE)
        yield Sentence(wrong_split_in_words(split, zone))
        yield Sentence("Lost impressions or a cache cause that.")
        if finding.more_to_come:
            yield Sentence("Once it is mended, the time since then can be judged.")
    elif finding.only_running is not None:
        yield Sentence(f"There is nothing to choose between: {headline(finding)}.", Role.HEADLINE)
        if finding.was_beaten_by is not None:
            yield Sentence(f"While {finding.was_beaten_by} ran, it did better than {finding.only_running}.")
    elif finding.leader is None:
        had = "had a first view from a visitor" if finding.first_views_only else "impressions that can be compared"
        yield _undecided(finding)
        yield Sentence(f"Fewer than two ads have {had}.")
    elif finding.depends_on:
        yield from _lead(finding, "For the audience as a whole, ", Role.REASON)
        yield Sentence(f"There is no single winner: {headline(finding)}.", Role.HEADLINE)
    elif finding.also_leads is not None:
        yield from _lead(finding, "Over the whole time, ", Role.REASON)
        yield Sentence(f"There is no single winner: {headline(finding)}.", Role.HEADLINE)
        yield Sentence(f"{finding.also_leads} does better {finding.also_leads_when}.")
        yield lift
    elif finding.verdict != "open":
        yield from _settled(finding, lift)
    elif finding.favoured_now is not None:
        latest = f"the latest {REWARDS[finding.reward].events}"
        yield _undecided(finding)
        yield Sentence(f"{finding.leader} was ahead, but {latest} favour {finding.favoured_now}. {NO_CHANCE}")
    else:
        yield from _open(finding, proving, lift)


def _settled(finding: Finding, lift: Sentence) -> Iterator[Sentence]:
    if finding.verdict == "winner":
        yield Sentence(f"{headline(finding)}.", Role.HEADLINE)
        yield lift
        yield Sentence("The gap is too large to be chance.")
    else:
        yield Sentence(
            f"It is a tie: {listed(finding.tied)} {'is' if len(finding.tied) == 1 else 'are'} within "
            f"{TIE_MARGIN:.0%} of {finding.leader}'s {REWARDS[finding.reward].rate}, so there is no need to wait."
        )
    if figures := figures_in_words(finding):
        yield Sentence(figures)
    if finding.verdict == "tie" and finding.beaten:
        yield _already_beaten(finding)


def _open(finding: Finding, proving: bool, lift: Sentence) -> Iterator[Sentence]:
    if not finding.too_early:
        yield from _lead(finding, "", Role.REASON if finding.chance_best is None else Role.HEADLINE)
    yield _undecided(finding)
    if finding.runner_up not in finding.never_beside:
        yield Sentence(_lack(finding)) if finding.too_early else lift
    if finding.beaten:
        yield _already_beaten(finding)
    if why_open := hindrance(finding):
        yield Sentence(why_open)
    elif finding.more_to_come:
        yield from what_would_settle_it(finding, proving)


def _undecided(finding: Finding) -> Sentence:
    return Sentence(f"There is {no_winner(finding)}.", Role.HEADLINE)


def _already_beaten(finding: Finding) -> Sentence:
    return Sentence(f"{finding.leader} has already beaten {listed(finding.beaten)}.")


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
    of_leader, other = (reward.rate_text(rate, decimals(finding.compared_rates)) for rate in finding.compared_rates)
    rate = "revenue per 1,000 impressions" if reward.is_money else reward.rate
    return f"Side by side, {finding.leader}'s {rate} is {of_leader} against {other} for {finding.runner_up}."


def _lift(finding: Finding) -> str:
    low, high = finding.lift_interval or (-1, None)
    rate = REWARDS[finding.reward].rate
    if finding.lacks:
        return _lack(finding)
    span = f"at least {signed(low)}" if high is None else f"between {signed(low)} and {signed(high)}"
    if finding.lift is None:
        rival = f"{finding.runner_up}, which has no {finding.reward} beside it"
        return f"Its lift in {rate} over {rival}, is {span}."
    return f"Its lift in {rate} over {finding.runner_up} is {signed(finding.lift)} ({span})."
