"""What a campaign costs whose ads come and go, beside one that keeps them: python -m benchmarks.churn [WORLD...]

It needs no broker. Times are CPU milliseconds, the least of three.
"""

import time
import tracemalloc
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from datetime import timedelta
from functools import cache, partial
from typing import Annotated

import numpy as np
import typer

from benchmarks.tables import row
from consumer.admin.status.as_json import campaign_as_json
from consumer.admin.status.subject import Subject
from consumer.journal.exported_campaign import ExportedCampaign
from consumer.learner.commands.import_ import Import
from consumer.learner.counts.following import follow_definition
from consumer.learner.counts.histories import Shown
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard
from consumer.pages.campaign import CampaignView
from consumer.pages.span import Span
from consumer.results.attention.lookout import with_troubles
from consumer.results.overview import overviews
from consumer.results.weights.allowances import Moment
from consumer.results.weights.recommendation import decide
from consumer.storage.snapshot import Snapshot
from policies.counts.parts.segments import PLACES
from policies.counts.zone import DAY_MS
from tests.worlds.churn import NAME, Churn, Churning

WORLDS = {
    "daily": Churn(),
    "everything": Churn(revenue=True, visitors=True, lists=True),
    "one-a-day": Churn(replaced=1),
    "returning": Churn(stock=2000),
    "large": Churn(live=1000, replaced=50, features=0, per_hour=100),
    "three-years": Churn(days=3 * 365),
}
GAINS = {
    "equal ads": Churn(spread=0),
    "equal ads, with lists": Churn(spread=0, lists=True),
    "different ads": Churn(),
    "different ads, much traffic": Churn(per_hour=4000),
    "two live ads": Churn(live=2, replaced=2, days=60, per_hour=200),
    "one replaced a day": Churn(replaced=1, days=90),
    "ads that return": Churn(stock=200),
    "segments differ": Churn(by_segment=0.4, per_hour=2000),
    "with a control": Churn(control=True),
}


def milliseconds(work: Callable[[], object], repeats: int = 3) -> float:
    def once() -> float:
        start = time.process_time()
        work()
        return time.process_time() - start

    return 1000 * min(once() for _ in range(repeats))


def megabytes(played: Churning) -> tuple[float, float]:
    """What the shard holds, and the most that a verdict takes beyond that."""
    saved = Snapshot.of(played.shard, "0" * 32, played.now_ms)
    tracemalloc.start()
    shard = Shard.restored(saved.open())
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.reset_peak()
    played.case().result()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del shard
    return held / 1e6, (peak - held) / 1e6


def add_clicks(played: Churning, ad: str, shown_ms: int) -> None:
    codes = np.zeros((5, PLACES), np.uint8)
    codes[:, : played.world.features] = 1
    shown = Shown(played.campaign.slots_of([ad] * 5), np.full(5, shown_ms), None, codes, None)
    played.shard.counts.add_clicks(shown, np.full(5, 1000))
    played.shard.counts.history(played.campaign)


def exclude_a_day(played: Churning) -> None:
    played.campaign.excluded = [(played.now_ms - 6 * DAY_MS, played.now_ms - 5 * DAY_MS)]
    follow_definition(played.shard.counts, played.campaign, 0, played.now_ms)


@cache
def costs(world: Churn) -> dict[str, float]:
    played = Churning(world).play()
    shard, campaign, now_ms = played.shard, played.campaign, played.now_ms
    result = played.case().result()
    assert not result.answers_fault, result.answers_fault
    today = campaign.spec.zone.time_of(now_ms).date()
    file = shard.counts.export(campaign).model_dump_json()

    def page(span: Span) -> str:
        subject = Subject(played.case(), with_troubles(shard, next(iter(overviews(shard)))), now_ms)
        return CampaignView(subject, span).html(now_ms, page=1)

    def import_() -> None:
        empty = Shard(Outline(0, 1))
        Import(campaigns={NAME: ExportedCampaign.model_validate_json(file)}).apply(empty.outline, empty, now_ms)

    found = dict(zip(("memory, MB", "more for a verdict, MB"), megabytes(played), strict=True))
    found["verdict"] = milliseconds(lambda: played.case().result())
    found["its JSON"] = milliseconds(lambda: campaign_as_json(result, [], {}))
    found["weights"] = milliseconds(lambda: decide(shard.counts, campaign, Moment(now_ms, now_ms)))
    found["needs attention"] = milliseconds(lambda: with_troubles(shard, next(iter(overviews(shard)))))
    found["page"] = milliseconds(lambda: page(Span()), repeats=1)
    found["page of a week"] = milliseconds(lambda: page(Span(today - timedelta(27), today - timedelta(21))), repeats=1)
    found["snapshot"] = milliseconds(lambda: Snapshot.of(shard, "0" * 32, now_ms))
    found["export"] = milliseconds(lambda: shard.counts.export(campaign).model_dump_json())
    found["export, MB"] = len(file) / 1e6
    found["import"] = milliseconds(import_, repeats=1)
    found["adding 5 clicks"] = milliseconds(lambda: add_clicks(played, campaign.spec.ads[0], now_ms - 100_000))
    found["the same for its first ad"] = milliseconds(lambda: add_clicks(played, "ad-0", now_ms - 100_000))
    found["excluding a day"] = milliseconds(partial(exclude_a_day, deepcopy(played)), repeats=1)
    found["apply"] = milliseconds(deepcopy(played).declare, repeats=1)
    return found


def print_costs(name: str) -> None:
    churning, steady = costs(WORLDS[name]), costs(replace(WORLDS[name], replaced=0, stock=Churn.stock))
    row(name, "with churn", "without", "ratio")
    for measure, cost in churning.items():
        row(measure, f"{cost:,.1f}", f"{steady[measure]:,.1f}", f"{cost / max(steady[measure], 0.01):.1f}")


def print_gains(runs: int) -> None:
    """Of a month, unless the world is of another length."""
    row("world", "true gain", "estimate", "half its interval", "intervals that hold")
    for name, world in GAINS.items():
        played = [
            Churning(replace(world, days=30) if world.days == 365 else world, seed).play() for seed in range(runs)
        ]
        gains = np.array([each.gain for each in played])
        amounts, lows, highs = np.array([each.case().result().answers.gain.estimate for each in played]).T
        means = (f"{each.mean():,.0f}" for each in (gains, amounts, (highs - lows) / 2))
        row(name, *means, f"{((lows <= gains) & (gains <= highs)).sum()} of {runs}")


def main(
    tables: Annotated[list[str] | None, typer.Argument(help=", ".join([*WORLDS, "gain"]))] = None, runs: int = 20
) -> None:
    for name in tables or [*WORLDS, "gain"]:
        if name == "gain":
            print_gains(runs)
        else:
            print_costs(name)
        print()


if __name__ == "__main__":
    typer.run(main)
