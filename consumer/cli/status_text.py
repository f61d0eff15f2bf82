"""`status` for people: the campaigns. health_text.py has what follows them."""

from collections.abc import Iterator

from consumer.admin.status.read import Status
from consumer.cli.health_text import print_health
from consumer.cli.terminal import out, print_table, say
from consumer.results.report import CampaignReport
from consumer.results.result import Result
from consumer.results.sections.ads_table import ads_table, dates_text, lifts_table, limits_table, orders_table
from consumer.results.sections.lead_and_share import why_share_differs
from policies.answers.segment_rows import FeatureFinding
from policies.answers.wording import (
    context_in_words,
    decimals,
    gain_in_words,
    headline,
    unheard_in_words,
    verdict_in_words,
)
from policies.answers.wording.control import lift_in_words
from policies.counts.zone import UTC
from policies.rewards import DEFAULT_REWARD

MOST_LINES, MOST_LISTED, MOST_SHARDS = 100, 20, 12
MOST_SEGMENTS, FEW_SEGMENTS = 25, 5


def rate(clicks: float, impressions: float, places: int = 2) -> str:
    return f"{clicks / impressions:.{places}%}" if impressions else "-"


def print_summary(status: Status) -> None:
    """Everything if that is short, and otherwise the campaigns that matter most."""
    if len(status.campaigns) == len(status.overviews):
        with out.capture() as everything:
            print_status(status)
        if everything.get().count("\n") <= MOST_LINES:
            print(everything.get(), end="")
            return
    served, sales = status.overviews, any(each.with_sales for each in status.overviews)
    say(f"{len(served):,} campaigns, of which {sum(each.impressions > 0 for each in served):,} have had impressions.\n")
    headers = ["busiest campaigns", "impressions", "clicks", "rate"]
    if sales:
        headers += ["conversions", "revenue"]
    rows = [
        [
            each.name,
            f"{each.impressions:,}",
            f"{each.clicks:,}",
            rate(each.clicks, each.impressions),
            f"{each.conversions:,}",
            f"{each.revenue:,.2f}",
        ]
        for each in served[:MOST_LISTED]
    ]
    print_table(headers, (row[: len(headers)] for row in rows), one_line=True)
    troubled = [each for each in served if each.troubles]
    need = "needs" if len(troubled) == 1 else "need"
    say(f"\n{len(troubled):,} {need} attention:" if troubled else "\nNone needs attention.")
    for each in troubled[:MOST_LISTED]:
        say(f"  {each.name}: {' '.join(each.troubles)}")
    say("\n`adbandit status CAMPAIGN` shows one campaign's result, and --all shows them all.\n")
    print_health(status, one_campaign=False, most_rows=MOST_SHARDS)


def print_status(status: Status, one_campaign: bool = False) -> None:
    if not status.campaigns and all(shard.readable for shard in status.shards):
        say("No campaigns are declared. Run `adbandit apply FILE`.\n")
    troubles = {each.name: each.troubles for each in status.overviews}
    for name, result in status.campaigns.items():
        _print_campaign(result, troubles[name], with_segments=one_campaign)
    print_health(status, one_campaign, most_rows=None)


def _print_campaign(result: Result, troubles: list[str], with_segments: bool) -> None:
    campaign, answers = result.campaign, result.answers
    verdict = "no verdict" if result.answers_fault or result.why_no_verdict else headline(answers.finding)
    say(f"{result.name} ({', '.join(_settings(campaign))}): {verdict}")
    _print_tables(result)
    _print_answers(result)
    if troubles:
        say(f"Needs attention: {' '.join(troubles)}")
    if with_segments:
        places = decimals(row.clicks / max(row.impressions, 1) for row in campaign.ads.values())
        for feature, finding in answers.context.items():
            if finding.values and not finding.too_many_values:
                _print_segments(feature, finding, places)
    say("")


def _settings(campaign: CampaignReport) -> Iterator[str]:
    yield campaign.policy.name
    if campaign.reward != DEFAULT_REWARD:
        yield f"for {campaign.reward}"
    if campaign.holdout:
        yield f"{campaign.holdout * 100:g}% holdout"
    dates, (_, limit_rows) = dates_text(campaign), limits_table(campaign)
    if dates:
        yield dates
    if dates or limit_rows or campaign.zone != UTC:
        yield f"{campaign.zone.name} time"
    if campaign.paused:
        yield "paused"


def _print_tables(result: Result) -> None:
    campaign, answers = result.campaign, result.answers
    print_table(*ads_table(result))
    for sentence in result.apart.sentences(campaign.zone):
        say(sentence)
    if result.end_in_words:
        say(result.end_in_words)
    if answers.unheard:
        say(unheard_in_words(answers.unheard))
    if answers.lifts and len(answers.lifts.by_ad) > 1:
        say("")
        print_table(*lifts_table(result, answers.lifts))
    order_headers, order_rows = orders_table(result)
    if order_rows:
        say("")
        print_table(order_headers, order_rows)
    limit_headers, limit_rows = limits_table(campaign)
    if limit_rows:
        say("")
        print_table(["limits of", *limit_headers[1:]], limit_rows)


def _print_answers(result: Result) -> None:
    campaign, answers = result.campaign, result.answers
    if answers.context:
        say("The weights are for visitors in no known segment.")
    if text := why_share_differs(campaign, result):
        say(text)
    if not result.answers_fault:
        proving = campaign.policy.seeks_verdict
        say(result.why_no_verdict or verdict_in_words(answers.finding, proving=proving, zone=campaign.zone))
        if answers.lifts:
            say(lift_in_words(answers.lifts, answers.finding))
        say(gain_in_words(answers.gain, campaign.reward, answers.why_no_gain, campaign.control, not campaign.end))
    if text := context_in_words(answers.context):
        say(text)


def _print_segments(feature: str, finding: FeatureFinding, places: int) -> None:
    shown = list(finding.values.items())[: MOST_SEGMENTS if finding.matters else FEW_SEGMENTS]
    rows = [
        [
            _printable(value),
            row.leader or "-",
            f"{row.impressions:,}",
            f"{row.clicks:,}",
            rate(row.clicks, row.impressions, places),
        ]
        for value, row in shown
    ]
    not_shown = list(finding.values.values())[len(shown) :]
    others = finding.other_impressions + sum(row.impressions for row in not_shown)
    if others:
        rows.append(["(rare or missing)", "-", f"{others:,}", "-", "-"])
    say("")
    print_table([feature, "leading ad", "impressions", "clicks", "rate"], rows, text_columns=2)


def _printable(text: str) -> str:
    """Values come from events."""
    return text if text.isprintable() else repr(text)
