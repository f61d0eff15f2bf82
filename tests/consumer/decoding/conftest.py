import pytest

from consumer.config.settings import Settings
from consumer.decoding.decoder import decoders
from tests.consumer.decoding.records import batch
from tests.support.registry_stand_in import StandIn
from tests.support.rigs import ManualClock


@pytest.fixture
def registry(request):
    registry = getattr(request, "param", StandIn)()
    yield registry
    registry.stop()


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def decoder(registry, clock):
    def make(**settings):
        decode = decoders(Settings(**{"schema_registry_url": registry.url} | settings), clock=clock)["impressions"]
        return lambda *records: decode(batch(records))

    return make
