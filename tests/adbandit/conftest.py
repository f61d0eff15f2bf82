import pytest

from adbandit import Client, _follower, _sender

collect_ignore = ["children.py", "wsgi_app.py"]  # Importing one of these programs starts a client.


@pytest.fixture
def connected(memory, monkeypatch):
    """Clients then talk to the broker in memory."""
    for module in (_follower, _sender):
        monkeypatch.setattr(module, "connect", lambda connection: memory.cluster)
    memory.apply()
    return memory


@pytest.fixture
def reading(connected):
    """Makes a client that has read the given records."""

    def make(*records, **options):
        for record in records:
            connected.cluster.append("adbandit.recommendations", record, b"summer", 0)
        with Client(**options) as client:
            assert client.ready
        return client

    return make
