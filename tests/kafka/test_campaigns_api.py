"""The campaigns API as real processes on real Kafka."""

import socket
from concurrent.futures import ThreadPoolExecutor

from tests.support.campaigns_api import ADMIN_TOKEN, UiProcess
from tests.support.rigs import wait_for


def test_many_puts_to_two_servers_are_all_kept_and_served(app):
    servers = [UiProcess(app), UiProcess(app)]
    worker = app.start()
    for server in servers:
        wait_for(lambda server=server: server.process.get("/healthz")[0] == 200)
    worker.wait_until_ready()
    names = [f"news/{number} 50%" for number in range(60)]

    def put_and_read_elsewhere(number):
        put = servers[number % 2].call("PUT", names[number], {"ads": [f"ad {number}"]})
        return put.status, servers[1 - number % 2].call("GET", names[number]).body.get("ads")

    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(put_and_read_elsewhere, range(len(names))))
    assert answers == [(201, [f"ad {number}"]) for number in range(len(names))]
    wait_for(lambda: {each["campaign"] for each in app.records("recommendations")} == set(names))

    assert servers[0].call("DELETE", names[0]).status == 204
    app.run("retire", *names[1:])
    assert servers[1].names() == []
    app.run("delete", *names[1:])
    app.command("undo", names[0])
    assert servers[1].names() == list(app.export().campaigns) == names[:1]
    assert not any(ADMIN_TOKEN in server.process.log or "Traceback" in server.process.log for server in servers)


def test_a_broker_that_never_answers_is_a_503(app):
    real_broker = app.settings.bootstrap_servers
    with socket.create_server(("127.0.0.1", 0)) as silent_broker:
        app.configure(bootstrap_servers=f"127.0.0.1:{silent_broker.getsockname()[1]}")
        server = UiProcess(app)
        app.configure(bootstrap_servers=real_broker)
        wait_for(lambda: server.process.get("/healthz")[0] == 200)
        with ThreadPoolExecutor() as pool:
            answers = list(pool.map(lambda method: server.call(method, "summer", {"ads": ["A"]}), ("PUT", "GET")))
    assert [(each.status, each.body["error"]) for each in answers] == [(503, "unavailable")] * 2
