"""An ad server that follows an earlier release's docs, and runs on that release's client."""

import json
import subprocess
import sys

# It prints each ad that it shows, or null, and whether that was clicked. It stops when its input is closed.
PROGRAM = """
import json, random, select, sys, uuid
from kafka import KafkaProducer
from adbandit import Client

address, topic, impressions, clicks = sys.argv[1:]
if hasattr(Client, "impression"):
    sender = client = Client(address, topic=topic, impressions_topic=impressions, clicks_topic=clicks)

    def choose(visitor):
        return client.choose("summer", key=visitor, context={"device": "tv" if visitor % 2 else "phone"})

    def report(choice, clicked):
        impression_id = client.impression(choice)
        if clicked:
            client.click("summer", impression_id)
else:
    sender, client = KafkaProducer(bootstrap_servers=address), Client(address, topic=topic)

    def choose(visitor):
        return client.choose("summer", key=visitor)

    def report(choice, clicked):
        event = {"impression_id": uuid.uuid4().hex, "campaign": "summer"}
        sender.send(impressions, json.dumps(event | {"ad": choice.ad}).encode())
        if clicked:
            sender.send(clicks, json.dumps(event).encode())

draw = random.Random(0)
while not select.select([sys.stdin], [], [], 0.01)[0]:
    choice = choose(draw.getrandbits(40))
    ad = choice.ad if choice else None
    clicked = draw.random() < (0.4 if ad == "best" else 0.05)
    if choice:
        report(choice, clicked)
    print(json.dumps([ad, clicked]), flush=True)
sender.close()
"""


class AdServer:
    def __init__(self, app, release):
        self._shown, self._errors = release / "shown.jsonl", release / "errors.log"
        settings = app.settings
        topics = [settings.topic("recommendations"), settings.impressions_topic, settings.clicks_topic]
        with self._shown.open("wb") as shown, self._errors.open("wb") as errors:
            command = [sys.executable, "-c", PROGRAM, settings.bootstrap_servers, *topics]
            self.process = subprocess.Popen(command, cwd=release, stdin=subprocess.PIPE, stdout=shown, stderr=errors)

    @property
    def shown(self):
        """Each ad so far, and whether it was clicked."""
        assert not self.process.poll(), self.errors
        return list(map(json.loads, self._shown.read_text().split("\n")[:-1]))

    @property
    def errors(self):
        return self._errors.read_text()

    def latest_ads(self, count=200):
        return [ad for ad, _ in self.shown[-count:]]

    def stop(self):
        self.process.stdin.close()
        assert self.process.wait(60) == 0, self.errors
