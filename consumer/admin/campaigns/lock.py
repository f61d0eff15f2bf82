"""One change at a time. A change reads several shards and writes to them, so two at once could mix.

The lock is a record in the journal of the first shard, whose order decides who has it. No clocks are compared.
"""

import getpass
import secrets
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from adbandit._errors import AdbanditError, Unavailable
from adbandit._kafka.api import Cluster
from consumer.clock import Clock
from consumer.learner.commands.lock import Lock
from consumer.learner.outline import Outline
from consumer.storage.state import append_commands, catch_up
from consumer.storage.topics import Layout

ABANDONED_SECONDS = 30  # A holder needs about one. After this long, it is taken to have been killed.


def author() -> str:
    try:
        return f"{getpass.getuser()}@{socket.gethostname()}"
    except (KeyError, OSError):  # A container's user may have no name.
        return socket.gethostname()


@contextmanager
def locked(cluster: Cluster, layout: Layout, shards: Sequence[Outline], clock: Clock) -> Iterator[None]:
    """Brings the shards up to date, and keeps other changes away from them."""
    first, mine = shards[0], Lock(token=secrets.token_hex(8), by=author())

    def send(lock: Lock) -> None:
        append_commands(cluster, layout, {first.number: lock}, clock.now_ms())

    holder, since = None, clock.monotonic()
    try:
        while not first.lock or first.lock.token != mine.token:
            if first.lock != holder:
                holder, since = first.lock, clock.monotonic()
            if not holder or clock.monotonic() - since > ABANDONED_SECONDS:
                since = clock.monotonic()
                send(mine.model_copy(update={"breaks": holder.token if holder else None}))
            else:
                clock.sleep(0.25)
            catch_up(cluster, layout, [first])
        catch_up(cluster, layout, shards)
        if not first.lock or first.lock.token != mine.token or clock.monotonic() - since > ABANDONED_SECONDS / 2:
            raise AdbanditError("Kafka answered too slowly to keep other changes out. Nothing was changed. Try again.")
        yield
    finally:
        with suppress(Unavailable):
            send(mine.model_copy(update={"held": False}))
