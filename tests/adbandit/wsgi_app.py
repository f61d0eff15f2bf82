"""An ad server for test_web_servers.py. It makes its client at import, as the docs show."""

import json
import os
import threading

from adbandit import Client

client = Client(**json.loads(os.environ["CLIENT_SETTINGS"]))
threads_at_import = threading.active_count()

if "hook replaced" in os.environ["SERVER"]:
    import uwsgidecorators  # noqa: F401


def application(environ, start_response):
    choice = client.choose("summer")
    if choice:
        client.impression(choice)
    start_response("200 OK", [("Content-Type", "application/json")])
    answer = {"ad": choice and choice.ad, "pid": os.getpid(), "threads_at_import": threads_at_import}
    return [json.dumps(answer).encode()]
