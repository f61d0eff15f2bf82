"""Works out how a campaign has ended, from its verdict."""

from dataclasses import replace

from consumer.journal.ending import Ending
from consumer.learner.campaigns.catalog import Campaign
from consumer.learner.shard import Shard
from consumer.results.quiet import all_closed_ms
from consumer.results.result import Case
from consumer.results.weights.allowances import Moment
from consumer.results.weights.recommendation import decide_or_fall_back


def ended_case(shard: Shard, campaign: Campaign, moment: Moment, final: bool) -> Case:
    """If `final`, it is as it will be once the shard has been told so."""
    case = Case.of(shard, campaign.name, decide_or_fall_back(shard.counts, campaign, moment))
    if not final:
        return case
    return replace(case, campaign=replace(case.campaign, quiet_until_ms=all_closed_ms(shard, campaign)))


def ending_of(case: Case, end_ms: int, final: bool) -> Ending:
    """The ads behind the leader go by the low end of their intervals, so that luck does not rank them.

    Without a leader the control is first, unless an ad has beaten it.
    """
    answers = case.result().answers
    leader = answers.finding.ad_to_keep
    lifts = answers.lifts.by_ad.values() if answers.lifts else ()
    first = case.campaign.control if leader is None and not any(lift.low > 0 for lift in lifts) else leader

    def rank(ad: str) -> tuple[bool, float]:
        return ad != first, -answers.rates[ad].low if ad in answers.rates else 0

    return Ending(end_ms=end_ms, leader=leader, ranking=sorted(case.running, key=rank), final=final)
