"""The end of `status`: the ledger, the workers, the shards, and how fresh it all is."""

import math
from itertools import accumulate

from consumer.admin.open_transactions import behind_in_words
from consumer.admin.status.read import ShardHealth, Status
from consumer.admin.status.undeclared import Undeclared
from consumer.cli.terminal import print_table, say
from consumer.config.files import some_of
from consumer.learner.campaigns.imports import INCOMPLETE

USUAL_CLICKS = 0.9  # The delay is given within which this share came.


def print_health(status: Status, one_campaign: bool, most_rows: int | None) -> None:
    if status.attention:
        say(f"Needs attention: {' '.join(status.attention)}\n")
    _print_ledgers(status, one_campaign)
    _print_click_delay(status.click_delays)
    lag = "" if status.input_lag is None else f", with {status.input_lag:,} input records to read"
    say(f"Workers: {status.workers}{lag}\n")
    _print_shards(status.shards, most_rows)
    _print_hindrances(status)
    _print_freshness(status)


def _print_ledgers(status: Status, one_campaign: bool) -> None:
    ledgers = {"Ledger": status.ledger}
    if one_campaign:
        ledgers = {f"Ledger of {name}": ledger for name, ledger in status.campaign_ledgers.items()}
        ledgers["Ledger of the whole app"] = status.ledger
    for title, ledger in ledgers.items():
        say(f"{title}: " + ", ".join(f"{count:,} {outcome}" for outcome, count in ledger.items()))
    for each in status.undeclared:
        say(f"Undeclared: {_undeclared(each)}")


def _undeclared(each: Undeclared) -> str:
    """The names come from events, so they are quoted with their spaces and control characters."""
    if each.campaign is None:
        return f"{each.records:,} records whose names can no longer be read from the input."
    what = f"campaign {each.campaign!r}" if each.ad is None else f"ad {each.ad!r} in {each.campaign!r}"
    hint = f" The nearest declared name is {each.nearest!r}." if each.nearest else ""
    return f"{what}, {each.records:,} records.{hint}"


def _print_click_delay(delays: dict[str, int]) -> None:
    clicks = sum(delays.values())
    for bound, so_far in zip(delays, accumulate(delays.values()), strict=True):
        if clicks and so_far >= USUAL_CLICKS * clicks and bound != "more":
            say(f"Click delay: {so_far / clicks:.0%} came within {_duration(int(bound))}")
            return


def _print_shards(shards: list[ShardHealth], most_rows: int | None) -> None:
    """If not all fit, it shows those that are furthest behind."""
    ages = {number: shard.data_age_seconds for number, shard in enumerate(shards) if shard.readable}
    known_ages = {number: math.inf if age is None else age for number, age in ages.items()}
    furthest_behind = sorted(known_ages, key=known_ages.__getitem__, reverse=True)[:most_rows]
    rows = []
    for number in sorted(furthest_behind):
        shard = shards[number]
        durations = map(_duration, (shard.data_age_seconds, shard.snapshot_age_seconds))
        counts = (f"{count:,}" for count in (shard.journal_lag, shard.remembered_ids, shard.evicted_ids))
        rows.append([str(number), *durations, *counts])
    print_table(["shard", "data age", "snapshot age", "journal lag", "remembered ids", "evicted"], rows, one_line=True)


def _print_hindrances(status: Status) -> None:
    if status.waiting_workers:
        names = some_of(status.waiting_workers)
        say(f"\nThese workers read no input, because their topics or mapping differ from the others': {names}.")
        say("Stop them, or finish the deploy: their mapping takes over when no other is left.")
    if status.incomplete_import:
        say(f"\n{INCOMPLETE} Workers read no input until it is complete.")
    if status.leaderless:
        say(f"\nNo leader: {some_of(status.leaderless)}. Start the brokers that hold them. Nothing is lost.")
    if status.behind_transactions:
        say(f"\n{behind_in_words(status.behind_transactions)}")


def _print_freshness(status: Status) -> None:
    unreadable = [str(number) for number, shard in enumerate(status.shards) if not shard.readable]
    if unreadable:
        say(f"\nThe campaigns and the ledger of these shards are not shown: {some_of(unreadable)}.")
    elif status.data_age_seconds is None:
        say("\nNo worker has read to the end of the input yet, so these counts are not complete.")
    else:
        say(f"\nThis holds every event that reached Kafka more than {_duration(status.data_age_seconds + 0.5)} ago.")
    if any(shard.from_snapshot for shard in status.shards):
        say("Large shards are shown as of their snapshots. --exact replays the journal.")


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for size, unit in ((86_400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"
