"""The CPU time of one campaign's weights and of its verdict. Needs no broker.

python -m benchmarks.one_campaign
"""

import time
from collections.abc import Callable
from statistics import mean, median

import numpy as np

from benchmarks.installations import ADS, DAYS, IMPRESSIONS, KINDS, month_old
from benchmarks.tables import row
from consumer.journal.exported_campaign import ExportedCampaign
from consumer.learner.commands.import_ import Import
from consumer.learner.outline import Outline
from consumer.learner.shard import Shard
from consumer.results.result import Case
from consumer.results.weights.allowances import Moment
from consumer.results.weights.recommendation import decide
from policies.counts.zone import DAY_MS
from tests.support.rigs import MemoryApp, click, impression

NOW_MS = 1_798_900_000_000
NAME, REPEATS = "summer", 15


def plain(age_ms: int, impressions: int) -> ExportedCampaign:
    """It learns clicks, and has no features."""
    app, random = MemoryApp(), np.random.default_rng(0)
    app.clock.sleep((NOW_MS - app.clock.now_ms()) / 1000)
    app.apply({NAME: {"ads": ADS}})
    rates = 0.03 * np.exp(random.normal(0, 0.1, len(ADS)))
    times = np.linspace(NOW_MS - age_ms, NOW_MS - 60_000, impressions).astype(int).tolist()
    ads = random.integers(len(ADS), size=impressions)
    clicked = np.flatnonzero(random.random(impressions) < rates[ads]).tolist()
    app.send(
        [impression(number, ADS[ad], timestamp=times[number]) for number, ad in enumerate(ads.tolist())],
        [click(number, timestamp=times[number] + 3_000) for number in clicked],
    )
    while app.status()["ledger"]["read"] < impressions + len(clicked):
        app.step()
    return app.export(with_ids=False).campaigns[NAME].model_copy(update={"cut": None})


def milliseconds(work: Callable[[], object]) -> float:
    taken = []
    for _ in range(REPEATS):
        start = time.process_time()
        work()
        taken.append(time.process_time() - start)
    return 1000 * median(taken)


def costs(exported: ExportedCampaign) -> tuple[float, float]:
    """Of its weights, and of its verdict with all the other answers."""
    shard, moment = Shard(Outline(0, 1)), Moment(NOW_MS, NOW_MS)
    Import(campaigns={NAME: exported}, with_sales=True).apply(shard.outline, shard, NOW_MS)
    campaign = shard.catalog.campaigns[NAME]
    decision = decide(shard.counts, campaign, moment)
    return (
        milliseconds(lambda: decide(shard.counts, campaign, moment)),
        milliseconds(lambda: Case.of(shard, NAME, decision).result()),
    )


def main() -> None:
    cases = {
        "ten minutes old": [plain(600_000, 5_000)],
        "a month old": [plain(DAYS * DAY_MS, IMPRESSIONS)],
        "a month old, with three features and revenue": [month_old(*kind, NOW_MS) for kind in KINDS],
    }
    row("campaign of ten ads", "weights, CPU ms", "verdict, CPU ms")
    for name, campaigns in cases.items():
        row(name, *(f"{mean(column):.1f}" for column in zip(*map(costs, campaigns), strict=True)))


if __name__ == "__main__":
    main()
