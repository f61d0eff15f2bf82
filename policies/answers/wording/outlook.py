"""What keeps a verdict open, and what would settle it."""

from collections.abc import Iterator

from policies.answers.finding import Finding, Obstacle
from policies.answers.wording.phrases import Role, Sentence, day_text, listed
from policies.inference.visitors import FEWEST_GROUPS
from policies.rewards import REWARDS

OUT_OF_REACH: dict[Obstacle, str] = {
    "end": "At its present traffic, the campaign will probably end before this is settled.",
    "caps": "The ads' caps probably leave too few impressions to settle it.",
    "pace": "At its present traffic, it would take months or more to settle it.",
    "size": "It would take many times the impressions so far to settle it.",
}
NO_CHANCE = "So no chance of being the best is given."


def hindrance(finding: Finding) -> str | None:
    """What keeps a verdict open, if that is not a want of impressions."""
    if finding.too_many_restricted:
        unknown = "Many lists of eligible ads could not be used, so it is not known whether an ad had a better audience"
        return f"{unknown}. {NO_CHANCE} `adbandit check` says what is wrong with the lists, and `reset` starts again."
    if silent := [ad for ad in finding.silent_now if ad in (finding.leader, finding.runner_up)]:
        stopped = f"It cannot be settled while the clicks of {listed(silent)} have stopped."
        return f"{stopped} {NO_CHANCE}" if finding.leader in silent else stopped
    if finding.took_turns:
        return (
            "The ads took turns, so the chance compares them within each hour. Only ads that run side by side can win."
        )
    if finding.never_beside:
        how = "been eligible for the same visitors as" if finding.among_eligible else "run side by side with"
        return f"{finding.leader} has not {how} {listed(finding.never_beside)}, so they cannot be compared."
    if finding.only_waits:
        return f"The counts so far would settle it, but {_awaited(finding)}.{_when_settled(finding)}"
    return None


def what_would_settle_it(finding: Finding, proving: bool) -> Iterator[Sentence]:
    now, with_prove = finding.impressions_needed, finding.impressions_needed_with_prove
    if not proving and with_prove and (not now or with_prove < 0.7 * now):
        if now:
            sooner = f'about {with_prove:,} would settle it with policy = "prove"'
            yield Sentence(f"It would take about {now:,} more impressions at the present split, but {sooner}.")
        else:
            sooner = f'about {with_prove:,} more impressions would settle it with policy = "prove"'
            yield Sentence(f"It is unlikely to be settled at the present split, but {sooner}.")
    elif finding.seen_by_few:
        few = f"fewer than about {FEWEST_GROUPS} visitors have seen {listed(finding.seen_by_few)}"
        yield Sentence(f"To settle it, more people must see the ads: {few}.", Role.NO_FORECAST)
    elif now:
        yield Sentence(f"If the rates hold, about {now:,} more impressions would settle it.")
    elif finding.lacks:
        events = "impressions" if finding.lacks in ("impressions", "misses") else REWARDS[finding.reward].events
        yield Sentence(f"To settle it, the ads need {events} while they run side by side.", Role.NO_FORECAST)
    elif finding.out_of_reach:
        yield Sentence(OUT_OF_REACH[finding.out_of_reach])


def _awaited(finding: Finding) -> str:
    """What a verdict that only waits is waiting for."""
    if finding.waits_for == "week":
        return "it has not led for a whole week"
    return "orders and refunds may still come" if finding.waits_for == "orders" else "some ads' clicks may come later"


def _when_settled(finding: Finding) -> str:
    if not finding.settles_on:
        return ""
    if finding.waits_for == "clicks" and finding.settles_on == finding.last_day:
        return " It can be settled shortly."
    condition = ", if the ads keep running" if finding.waits_for == "week" else ""
    return f" It can be settled on {day_text(finding.settles_on)}{condition}."
