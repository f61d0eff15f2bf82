"""python show_ad.py CAMPAIGN VISITOR [ELIGIBLE_AD ...]"""

import json
import os
import sys
import uuid
from urllib.parse import quote

from kafka import KafkaProducer
from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext

campaign, visitor, *eligible = sys.argv[1:]
env = os.environ.get

headers = {"Authorization": f"Bearer {env('OFREP_TOKEN', 'none')}"}
api.set_provider_and_wait(OFREPProvider(env("OFREP_URL", "http://127.0.0.1:9465"), headers_factory=lambda: headers))

# The provider puts the flag key into the URL as it is.
context = EvaluationContext(visitor, {"eligible": eligible} if eligible else {})
choice = api.get_client().get_string_details(quote(campaign, safe=""), "house ad", context)
print(choice.value)
if choice.error_code:
    print(choice.error_code.value, choice.error_message, file=sys.stderr)

if choice.reason == "SPLIT":  # Otherwise it is the default, which is not counted.
    producer = KafkaProducer(bootstrap_servers=env("KAFKA", "localhost:9092"))
    click = {"impression_id": uuid.uuid4().hex, "campaign": campaign}
    impression = {**click, "ad": choice.value, **choice.flag_metadata, "eligible": eligible}
    producer.send(env("IMPRESSIONS_TOPIC", "impressions"), json.dumps(impression).encode())
    # Later, if the visitor clicks:
    producer.send(env("CLICKS_TOPIC", "clicks"), json.dumps(click).encode())
    producer.flush()
    producer.close()
