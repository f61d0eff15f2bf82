"""A shop's banner with dates, a cap, a control and orders by customer, and made-up shoppers. See banner.md."""

import json
import os
import random
import subprocess
import time
from datetime import date, timedelta

from adbandit import Client

CAMPAIGN = f"banner-{int(time.time())}"
DEFINITION = {
    "ads": ["Current", "Weekend", "Partner"],
    "control": "Current",
    "holdout": 0.1,
    "reward": "revenue",
    "currency": "EUR",
    "view_window_seconds": 86_400,
    "timezone": "Europe/Berlin",
    "starts": str(date.today() - timedelta(1)),
    "ends": str(date.today() + timedelta(28)),
    "after_end": "leader",
    "limits": {"Partner": {"max_weight": 0.2, "max_impressions": 2_000_000}},
}
CLICK_RATES = {"Current": 0.1, "Weekend": 0.2, "Partner": 0.12}
ORDERS_PER_CLICK, ORDERS_PER_VIEW = 0.3, 0.005
# The workers' settings, where they are not the defaults.
KEYS = ("bootstrap_servers", "app_id", "impressions_topic", "clicks_topic", "conversions_topic")
SETTINGS = {key: os.environ[name] for key in KEYS if (name := f"ADBANDIT_{key.upper()}") in os.environ}


def visit(client: Client, customer: str) -> None:
    choice = client.choose(CAMPAIGN, key=customer)
    if choice is None:
        return
    impression_id = client.impression(choice, customer=customer)
    clicks = random.random() < CLICK_RATES[choice.ad]
    if clicks:
        client.click(CAMPAIGN, impression_id)
    if random.random() < (ORDERS_PER_CLICK if clicks else ORDERS_PER_VIEW):
        value = round(random.uniform(20, 80), 2)
        client.conversion(customer=customer, conversion_id=f"order-of-{customer}", value=value, currency="EUR")


file = json.dumps({"campaigns": {CAMPAIGN: DEFINITION}})
subprocess.run(["adbandit", "apply", "-"], input=file, text=True, check=True)
with Client(**SETTINGS) as client:
    for number in range(10_000):
        visit(client, f"{CAMPAIGN}-customer-{number}")
        time.sleep(0.001)
time.sleep(3)
subprocess.run(["adbandit", "status", CAMPAIGN], check=True)
