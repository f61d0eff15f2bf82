"""How long campaigns go without a worker, and how long a worker takes to stop."""

import json
import time
from contextlib import closing

from benchmarks.journals import CAMPAIGNS, fill_journal
from tests.rigs import KafkaApp, wait_for


def seconds_until_all_publish(app: KafkaApp, since: float) -> float:
    ends = app.cluster.end_offsets(app.partitions(app.settings.topic("recommendations")))
    silent = set(CAMPAIGNS)
    with closing(app.cluster.reader(ends)) as reader:
        while silent and time.monotonic() < since + 300:
            silent -= {json.loads(value)["campaign"] for batch in reader.poll(0.5) for value in batch.values}
    return time.monotonic() - since


def failover(app: KafkaApp, rows_per_record: int) -> dict[str, float]:
    """Kills the worker that owns all 1,000,000 ids, as its successor starts."""
    fill_journal(app, 1_000_000, rows_per_record)
    first = app.start()
    wait_for(lambda: first.get("/readyz")[0] == 200, 300)
    first.stop()
    owner = app.start().wait_until_ready()
    owner.kill()
    killed_at = time.monotonic()
    successor = app.start()
    takeover = seconds_until_all_publish(app, killed_at)
    assert successor.metric("adbandit_remembered_ids") == 1_000_000
    asked_at = time.monotonic()
    assert successor.stop() == 0
    return {"kill -9 to takeover, s": takeover, "SIGTERM to exit, s": time.monotonic() - asked_at}
