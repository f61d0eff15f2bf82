"""The receiving half of a kafka-python connection, on a pair of sockets. It needs no broker."""

import socket
import struct
from contextlib import contextmanager
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st
from kafka import errors
from kafka.net.transport import KafkaTCPTransport
from kafka.protocol.parser import KafkaProtocol

from adbandit._kafka.python_responses import receive_whole_responses


@contextmanager
def connected():
    ours, broker = socket.socketpair()
    with ours, broker:
        ours.setblocking(False)
        transport = KafkaTCPTransport(None, ours)
        transport.set_protocol(SimpleNamespace(parser=KafkaProtocol(client_id="test", receive_message_max_bytes=1000)))
        receive_whole_responses(transport)
        yield transport, broker


@given(st.lists(st.binary(max_size=30), min_size=1, max_size=5), st.integers(1, 50))
def test_responses_come_whole_however_their_bytes_arrive(responses, piece):
    data, received = b"".join(struct.pack(">i", len(each)) + each for each in responses), []
    with connected() as (transport, broker):
        for start in range(0, len(data), piece):
            broker.sendall(data[start : start + piece])
            whole, error = transport._sock_recv()
            assert error is None
            received += [bytes(each.read()) for each in whole]
    assert received == responses


def test_a_broker_that_hangs_up_within_a_response_is_a_lost_connection():
    with connected() as (transport, broker):
        broker.sendall(struct.pack(">i", 10) + b"half")
        broker.close()
        whole, error = transport._sock_recv()
    assert not whole
    assert isinstance(error, errors.KafkaConnectionError)


def test_an_answer_that_is_not_kafkas_is_refused_by_its_size():
    with connected() as (transport, broker):
        broker.sendall(b"HTTP/1.1 400 Bad Request")
        assert isinstance(transport._sock_recv()[1], errors.InvalidReceiveError)
