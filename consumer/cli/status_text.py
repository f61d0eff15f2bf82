"""`status` for people."""

import math

from consumer.admin.status.read import Status
from consumer.admin.status.undeclared import Undeclared
from consumer.cli.terminal import out, print_table, say
from consumer.config.files import some_of
from consumer.learner.campaigns.imports import INCOMPLETE
from consumer.results.ads_table import ads_table, dates_text, lifts_table, limits_table, orders_table
from consumer.results.lead_and_share import why_share_differs
from consumer.results.result import Result
from policies.answers.control_wording import lift_in_words
from policies.answers.segment_rows import FeatureFinding
from policies.answers.wording import (
    context_in_words,
    decimals,
    gain_in_words,
    headline,
    unheard_in_words,
    verdict_in_words,
)
from policies.counts.zone import UTC
from policies.rewards import DEFAULT_REWARD

MOST_LINES, MOST_LISTED, MOST_SHARDS = 100, 20, 12
MOST_SEGMENTS, FEW_SEGMENTS = 25, 5


def rate(clicks: float, impressions: float, places: int = 2) -> str:
    return f"{clicks / impressions:.{places}%}" if impressions else "-"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for size, unit in ((86_400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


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
    say(f"\n{len(troubled):,} need{'s' * (len(troubled) == 1)} attention:" if troubled else "\nNone needs attention.")
    for each in troubled[:MOST_LISTED]:
        say(f"  {each.name}: {' '.join(each.troubles)}")
    say("\n`adbandit status CAMPAIGN` shows one campaign's result, and --all shows them all.\n")
    _print_health(status, one_campaign=False, most_rows=MOST_SHARDS)


def print_status(status: Status, one_campaign: bool = False) -> None:
    if not status.campaigns and all(shard.readable for shard in status.shards):
        say("No campaigns are declared. Run `adbandit apply FILE`.\n")
    troubles = {each.name: each.troubles for each in status.overviews}
    for name, result in status.campaigns.items():
        _print_campaign(result, troubles[name], with_segments=one_campaign)
    _print_health(status, one_campaign, most_rows=None)


def _print_health(status: Status, one_campaign: bool, most_rows: int | None) -> None:
    """If not all shards fit, it shows those that are furthest behind."""
    unreadable = [str(number) for number, shard in enumerate(status.shards) if not shard.readable]
    behind = sorted(range(len(status.shards)), key=lambda number: -(status.shards[number].data_age_seconds or math.inf))
    listed = set([number for number in behind if status.shards[number].readable][:most_rows])
    if status.attention:
        say(f"Needs attention: {' '.join(status.attention)}\n")
    ledgers = {f"Ledger of {name}": own for name, own in status.campaign_ledgers.items() if one_campaign}
    for title, ledger in (ledgers | {"Ledger of the whole app" if ledgers else "Ledger": status.ledger}).items():
        say(f"{title}: " + ", ".join(f"{count:,} {outcome}" for outcome, count in ledger.items()))
    for each in status.undeclared:
        say(f"Undeclared: {_undeclared(each)}")
    so_far, clicks = 0, sum(status.click_delays.values())
    for bound, count in status.click_delays.items():
        if clicks and (so_far := so_far + count) >= 0.9 * clicks and bound != "more":
            say(f"Click delay: {so_far / clicks:.0%} came within {duration(int(bound))}")
            break
    lag = "" if status.input_lag is None else f", with {status.input_lag:,} input records to read"
    say(f"Workers: {status.workers}{lag}\n")
    print_table(
        ["shard", "data age", "snapshot age", "journal lag", "remembered ids", "evicted"],
        (
            [
                str(number),
                *(duration(age) for age in (shard.data_age_seconds, shard.snapshot_age_seconds)),
                *(f"{count:,}" for count in (shard.journal_lag, shard.remembered_ids, shard.evicted_ids)),
            ]
            for number, shard in enumerate(status.shards)
            if number in listed
        ),
        one_line=True,
    )
    if status.waiting_workers:
        names = some_of(status.waiting_workers)
        say(f"\nThese workers read no input, because their topics or mapping differ from the others': {names}.")
        say("Stop them, or finish the deploy: their mapping takes over when no other is left.")
    if status.incomplete_import:
        say(f"\n{INCOMPLETE} Workers read no input until it is complete.")
    if status.leaderless:
        say(f"\nNo leader: {some_of(status.leaderless)}. Start the brokers that hold them. Nothing is lost.")
    if status.behind_transactions:
        held = [f"{partition} has {records:,} records" for partition, records in status.behind_transactions.items()]
        say(f"\n{some_of(held)} behind an open transaction. They count when it ends.")
    if unreadable:
        say(f"\nThe campaigns and the ledger of these shards are not shown: {some_of(unreadable)}.")
    elif status.data_age_seconds is None:
        say("\nNo worker has read to the end of the input yet, so these counts are not complete.")
    else:
        say(f"\nThis holds every event that reached Kafka more than {duration(status.data_age_seconds + 0.5)} ago.")
    if any(shard.from_snapshot for shard in status.shards):
        say("Large shards are shown as of their snapshots. --exact replays the journal.")


def _undeclared(each: Undeclared) -> str:
    """The names come from events, so they are quoted with their spaces and control characters."""
    if each.campaign is None:
        return f"{each.records:,} records whose names can no longer be read from the input."
    what = f"campaign {each.campaign!r}" if each.ad is None else f"ad {each.ad!r} in {each.campaign!r}"
    return f"{what}, {each.records:,} records." + (
        f" The nearest declared name is {each.nearest!r}." if each.nearest else ""
    )


def _print_campaign(result: Result, troubles: list[str], with_segments: bool) -> None:
    name, campaign, answers = result.name, result.campaign, result.answers
    settings = [campaign.policy.name]
    if campaign.reward != DEFAULT_REWARD:
        settings.append(f"for {campaign.reward}")
    if campaign.holdout:
        settings.append(f"{campaign.holdout * 100:g}% holdout")
    if dates := dates_text(campaign):
        settings.append(dates)
    limit_headers, limit_rows = limits_table(campaign)
    if dates or limit_rows or campaign.zone != UTC:
        settings.append(f"{campaign.zone.name} time")
    if campaign.paused:
        settings.append("paused")
    say(f"{name} ({', '.join(settings)}): {'no verdict' if result.answers_fault else headline(answers.finding)}")
    places = decimals(row.clicks / max(row.impressions, 1) for row in campaign.ads.values())
    print_table(*ads_table(result))
    for sentence in result.apart.sentences(campaign.zone):
        say(sentence)
    if result.end_in_words:
        say(result.end_in_words)
    if answers.unheard:
        say(unheard_in_words(answers.unheard))
    order_headers, order_rows = orders_table(result)
    if answers.lifts and len(answers.lifts.by_ad) > 1:
        say("")
        print_table(*lifts_table(result, answers.lifts))
    if order_rows:
        say("")
        print_table(order_headers, order_rows)
    if limit_rows:
        say("")
        print_table(["limits of", *limit_headers[1:]], limit_rows)
    if answers.context:
        say("The weights are for visitors in no known segment.")
    if text := why_share_differs(result.campaign, result):
        say(text)
    if not result.answers_fault:
        say(verdict_in_words(answers.finding, proving=campaign.policy.seeks_verdict, zone=campaign.zone))
        if answers.lifts:
            say(lift_in_words(answers.lifts, answers.finding))
        say(gain_in_words(answers.gain, campaign.reward, answers.why_no_gain, campaign.control, not campaign.end))
    if text := context_in_words(answers.context):
        say(text)
    if troubles:
        say(f"Needs attention: {' '.join(troubles)}")
    for feature, finding in answers.context.items() if with_segments else ():
        if finding.values and not finding.too_many_values:
            _print_segments(feature, finding, places)
    say("")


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
    if others := finding.other_impressions + sum(
        row.impressions for row in list(finding.values.values())[len(shown) :]
    ):
        rows.append(["(rare or missing)", "-", f"{others:,}", "-", "-"])
    say("")
    print_table([feature, "leading ad", "impressions", "clicks", "rate"], rows, text_columns=2)


def _printable(text: str) -> str:
    """Values come from events."""
    return text if text.isprintable() else repr(text)
