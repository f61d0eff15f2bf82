"""What the three servers do with a caller who never finishes. They run with limits of a second or two."""

import select
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection

import pytest

from tests.support.rigs import KafkaApp, wait_for
from tests.support.serving import FLAGS, ServeProcess

IMPATIENT = """
from consumer.ports import limits
limits.REQUEST_SECONDS, limits.IDLE_SECONDS, limits.ANSWER_SECONDS = 1, 4, 1
from consumer.cli.main import main
main()
"""
PATIENCE_SECONDS = 30
UPGRADE = b"Connection: Upgrade\r\nUpgrade: h2c\r\n"
GET = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
POST = f"POST {FLAGS} HTTP/1.1\r\nHost: localhost\r\n".encode()
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.fixture(scope="module")
def servers(broker, tmp_path_factory):
    with KafkaApp(broker, tmp_path_factory.mktemp("connections")) as app:
        commands = ("serve", "ui", "run")
        started = {name: ServeProcess(app, command=[sys.executable, "-c", IMPATIENT, name]) for name in commands}
        wait_for(lambda: all(server.get("/healthz")[0] == 200 for server in started.values()))
        yield started


def stalls(offer):
    """For each way to stall: what is sent at once, and what is then sent again and again."""
    get, post = GET + offer, POST + offer
    return {
        "nothing": (b"", b""),
        "half a head": (get, b""),
        "half a body": (post + b"Content-Length: 9\r\n\r\n{", b""),
        "half a chunk": (post + CHUNKED + b"9\r\n{", b""),
        "half a second request": (get + b"\r\n" + GET, b""),
        "a dripping head": (get + b"X-Drip: ", b"x"),
        "a dripping body": (post + b"Content-Length: 9999\r\n\r\n", b" "),
        "a dripping second request": (get + b"\r\n", b"G"),
        "a dripping second head": (get + b"\r\n" + GET + b"X-Drip: ", b"x"),
        "empty lines": (get + b"\r\n", b"\r\n"),
        "a refused body that goes on": (post + b"Content-Length: 9999999\r\n\r\n", b" "),
    }


def until_closed(server, first, drip=b"", most_drips=None):
    """Everything that the server sent, or None if it kept the connection open."""
    received = b""
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE_SECONDS) as connection:
        with suppress(ConnectionError):
            connection.sendall(first)
        for turn in range(PATIENCE_SECONDS * 5):
            try:
                if select.select([connection], [], [], 0.2)[0]:
                    data = connection.recv(65536)
                    if not data:
                        return received
                    received += data
                elif most_drips is None or turn < most_drips:
                    connection.sendall(drip)
            except ConnectionError:
                return received
    return None


def never_read(server):
    """Asks for more than the sockets can hold. Gives None if the server kept the connection open."""
    long_answer = f"POST {FLAGS}/{'x' * 30_000} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE_SECONDS) as connection:
        try:
            while True:
                connection.sendall(long_answer)
        except ConnectionError:
            return b""
        except TimeoutError:
            return None


def test_every_stalled_connection_is_closed(servers):
    answers = {}
    with ThreadPoolExecutor(80) as pool:
        answers["serve", "answers that are never read", b""] = pool.submit(never_read, servers["serve"])
        for name, server in servers.items():
            for offer in (b"", UPGRADE):
                for stall, (first, drip) in stalls(offer).items():
                    answers[name, stall, offer] = pool.submit(until_closed, server, first, drip)
                refused = GET.replace(b"localhost", b"ads.example") + offer + b"Content-Length: 1\r\n\r\n"
                answers[name, "a body after its answer", offer] = pool.submit(until_closed, server, refused, b" ", 2)
    assert [case for case, answer in answers.items() if answer.result() is None] == []
    for stall in ("half a head", "half a body", "half a second request"):
        for offer in (b"", UPGRADE):
            assert b"HTTP/1.1 408" in answers["serve", stall, offer].result()
    for server in servers.values():
        assert server.get("/healthz")[0] == 200
        assert "Traceback" not in server.log


@pytest.mark.parametrize("headers", [{}, {"Connection": "Upgrade", "Upgrade": "h2c"}])
def test_a_connection_in_use_outlives_the_limit_on_one_request(servers, headers):
    server = servers["serve"]
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        for _ in range(2):
            connection.request("POST", FLAGS, iter([b"{", b"]"]), headers)
            response = connection.getresponse()
            assert (response.status, b"PARSE_ERROR" in response.read()) == (400, True)
            assert b"408" in until_closed(server, GET)  # So the limit has passed.


@pytest.mark.parametrize(
    ("first", "cause"),
    [
        pytest.param(GET + b"X-Long: " + b"x" * 70_000, b"65,536 bytes", id="head"),
        pytest.param(GET + b"\r\n" + GET + b"X-Long: " + b"x" * 600_000, b"65,536 bytes", id="second head"),
        pytest.param(POST + CHUNKED + b"0\r\n" + b"X: y\r\n" * 20_000, b"65,536 bytes", id="trailers"),
        pytest.param(POST + CHUNKED + b"1\r\n \r\n" * 9000, b"8,192 pieces", id="chunks"),
        pytest.param(POST + UPGRADE + CHUNKED + b"1\r\n \r\n" * 9000, b"8,192 pieces", id="chunks with an upgrade"),
    ],
)
def test_a_request_that_is_mostly_framing_is_told_its_limit(servers, first, cause):
    assert cause in until_closed(servers["serve"], first)
