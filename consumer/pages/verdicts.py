"""A verdict as a badge, and as one sentence."""

from typing import NamedTuple

from policies.answers.finding import Finding
from policies.answers.wording import Role, headline, no_winner, verdict_sentences
from policies.answers.wording.choice import lead_in_words
from policies.counts.zone import Zone
from policies.rewards import REWARDS


class Badge(NamedTuple):
    """Each kind has a shape of its own, beside its colour."""

    kind: str
    text: str


PENDING, FAILED = Badge("pending", "Working it out"), Badge("none", "No verdict")
RANKS = {"winner": 0, "depends": 1, "tie": 2, "open": 3}


def without_events(was_reset: bool, has_ended: bool) -> Badge:
    if was_reset:
        return Badge("none", "No events since the reset")
    return Badge("none", "Ended without events" if has_ended else "No events yet")


def badge(finding: Finding) -> Badge:
    if finding.wrong_split_now:
        return Badge("open", "Split is wrong")
    if finding.depends_on:
        return Badge("depends", "Depends on audience")
    if finding.also_leads is not None:
        return Badge("depends", "Depends on time")
    undecided = "No winner yet" if finding.more_to_come else "No winner"
    return Badge(finding.verdict, {"winner": "Winner", "tie": "Tie", "open": undecided}[finding.verdict])


def sentence(finding: Finding) -> str:
    if finding.verdict == "winner":
        if finding.lift is None or finding.lift <= 0:
            return f"{headline(finding)}."
        earns = REWARDS[finding.reward].earns.format(f"about {finding.lift:,.{int(finding.lift < 0.1)}%}")
        return f"{headline(finding)}: it {earns} per impression than {finding.runner_up}."
    if finding.wrong_split_now:
        return "No winner can be named: the split does not match the probabilities."
    if finding.verdict == "tie":
        return f"It is a tie: no ad does noticeably better than {finding.leader}."
    if finding.depends_on or finding.also_leads is not None:
        return f"There is no single winner: {headline(finding)}."
    if finding.only_running is not None:
        return f"There is nothing to choose between: {headline(finding)}."
    return f"There is {no_winner(finding)}." if finding.chance_best is None else lead_in_words(finding)


def reasons(finding: Finding, proving: bool, of_range: bool, zone: Zone) -> str:
    """The full verdict, less what the page's heading says. A range has no forecast, and not for want of events."""
    left_out = {Role.HEADLINE, Role.NO_FORECAST} if of_range else {Role.HEADLINE}
    return " ".join(each.text for each in verdict_sentences(finding, proving, zone=zone) if each.role not in left_out)
