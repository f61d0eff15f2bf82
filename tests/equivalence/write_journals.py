"""Writes the state of many apps to a folder. It runs in a checkout of the last release, with that one's test rigs."""

import logging
import pickle
import random
import sys
from pathlib import Path

from tests.faults.simulation import World
from tests.support.rigs import MemoryApp, click, conversion, impression

CAMPAIGNS = {
    "plain": {},
    "proving": {"policy": "prove"},
    "textbook": {"policy": "thompson", "min_weight": 0.05},
    "bound": {"policy": "ucb", "reward": "conversions"},
    "even": {"policy": "uniform", "reward": "revenue"},
    "audience": {"context": ["device", "country"], "holdout": 0.1},
    "shop": {"reward": "revenue", "context": ["device"], "holdout": 0.2},
    "orders": {"reward": "conversions", "policy": "prove"},
    "pages": {},
}
ADS = ["A", "B", "C"]


def save(app, path):
    cluster = app.cluster
    state = {
        "now_ms": app.clock.ms,
        "settings": app.settings.model_dump(mode="json", exclude_defaults=True),
        "topics": [
            (topic.name, topic.id, topic.size, cluster.configs(topic.name)) for topic in cluster.topics.values()
        ],
        "logs": {tuple(partition): (log.records, log.start, log.end) for partition, log in cluster.logs.items()},
    }
    path.write_bytes(pickle.dumps(state))


def under_faults(seed):
    """It stops in the midst of things, with undos pending and events in flight."""
    world = World(seed)
    world.fault_rate = 0.003
    for _ in range(200):
        world.act()
        if world.chance(0.03):
            world.operate()
    world.broker.set_leaderless([])
    return world.app


def visit(luck, id, name, now_ms, late_in_life):
    ad, device = luck.choices(ADS, [3, 2, 1])[0], luck.choice(["phone", "desk"])
    drawn = {"visitor": luck.randrange(900), "probability": (3 - ADS.index(ad)) / 6} if name != "plain" else {}
    drawn["holdout"] = luck.random() < CAMPAIGNS[name].get("holdout", 0)
    if name == "pages":
        drawn["page_slot"] = luck.randint(1, 3)
    context = {"device": device, "country": luck.choice("VWXYZ")}
    events = [(0, impression(id, ad, name, timestamp=now_ms, context=context, **drawn))]
    best = "B" if (name == "plain" and late_in_life) or ("context" in CAMPAIGNS[name] and device == "desk") else "A"
    if luck.random() < (0.4 if ad == best else 0.15) / drawn.get("page_slot", 1):
        events.append((1, click(id, name, timestamp=now_ms + luck.choice([500, 20_000]))))
        if luck.random() < 0.3:
            price = round(luck.lognormvariate(3, 0.8), 2)
            for value in [price, -price][: 1 + (luck.random() < 0.1)]:
                events.append((2, conversion(id, f"o{id}", value, name, timestamp=now_ms + 25_000, currency="EUR")))
    return events


def over_days(seed):
    luck, app = random.Random(seed), MemoryApp(conversions_topic="orders", shards=2)
    app.apply({name: {"ads": ADS} | spec for name, spec in CAMPAIGNS.items()})
    rounds, size = luck.choice([(3, 10), (12, 60), (40, 150)])
    step_seconds = luck.choice([60, 6 * 3600, 30 * 3600])
    for number in range(rounds):
        events = [
            event
            for name in CAMPAIGNS
            for n in range(size)
            for event in visit(luck, f"{number}-{n}", name, app.clock.ms, number > rounds / 2)
        ]
        impressions, clicks, conversions = ([value for each, value in events if each == kind] for kind in range(3))
        app.clock.sleep(30)
        app.send(impressions, clicks, None, conversions)
        app.step(3)
        app.clock.sleep(step_seconds)
        if number == rounds * 2 // 3:
            app.command("pause", "textbook", "C", True)
            app.command("reset", "proving")
            app.apply({"even": {"ads": ["A", "B", "D"]} | CAMPAIGNS["even"]})
    return app


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    folder, count = Path(sys.argv[1]), int(sys.argv[2])
    for seed in range(count):
        save(under_faults(seed), folder / f"faults-{seed}.pickle")
        if seed % 2 == 0:
            save(over_days(seed), folder / f"days-{seed}.pickle")
