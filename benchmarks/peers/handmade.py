"""The usual hand-made worker: a kafka-python loop, a pydantic model, a dict and River. It survives no crash."""

import json
import sys
import time
from collections import Counter, defaultdict
from datetime import datetime

from kafka import KafkaConsumer, KafkaProducer
from pydantic import BaseModel
from river import bandit, proba

ADS = [f"ad-{number}" for number in range(10)]


class Event(BaseModel):
    impression_id: str
    campaign: str
    ad: str | None = None
    timestamp: datetime


def main(servers: str, impressions: str, clicks: str, output: str, total: str, decides: str) -> None:
    consumer = KafkaConsumer(
        impressions, clicks, bootstrap_servers=servers, auto_offset_reset="earliest", max_poll_records=100_000
    )
    producer = KafkaProducer(bootstrap_servers=servers, linger_ms=5)
    policies = defaultdict(lambda: bandit.ThompsonSampling(reward_obj=proba.Beta()))
    shown: dict[str, str] = {}
    clicked: set[str] = set()
    counts, read, began = Counter[str](), 0, time.process_time()

    def decide(campaign: str) -> None:
        message = {"campaign": campaign, "ad": policies[campaign].pull(ADS)}
        producer.send(output, json.dumps(message).encode(), campaign.encode())

    while read < int(total):
        touched = set()
        for records in consumer.poll(timeout_ms=500).values():
            read += len(records)
            for record in records:
                event = Event.model_validate_json(record.value)
                id = event.impression_id
                if event.ad is not None and id not in shown:
                    shown[id] = event.ad
                    policies[event.campaign].update(event.ad, id in clicked)
                    counts["impressions"] += 1
                    counts["clicks"] += id in clicked
                elif event.ad is None and id not in clicked:
                    clicked.add(id)
                    if id in shown:
                        policies[event.campaign].update(shown[id], True)
                        counts["clicks"] += 1
                if decides == "event":
                    decide(event.campaign)
                else:
                    touched.add(event.campaign)
        for campaign in touched:
            decide(campaign)
    producer.flush()
    print(json.dumps({"cpu": time.process_time() - began, **counts}))


if __name__ == "__main__":
    main(*sys.argv[1:])
