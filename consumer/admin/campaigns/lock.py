"""One change at a time. A change reads several shards and writes to them, so two at once could mix.

The lock is a record in the journal of the first shard, whose order decides who has it. No clocks are compared.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from adbandit._errors import TryAgain, Unavailable
from consumer.admin.campaigns.editor import Editor
from consumer.learner.commands.lock import Lock
from consumer.storage.state import append_commands

ABANDONED_SECONDS = 30  # A holder needs about one. After this long, it is taken to have been killed.


@contextmanager
def locked(editor: Editor) -> Iterator[None]:
    """Brings the editor's shards up to date, and keeps other changes away from them."""
    first, clock = editor.shards[0], editor.clock
    mine = Lock(token=secrets.token_hex(8), by=editor.by)

    def send(lock: Lock) -> None:
        append_commands(editor.cluster, editor.layout, {first.number: lock}, clock.now_ms())

    holder, since = None, clock.monotonic()
    try:
        while not first.lock or first.lock.token != mine.token:
            if first.lock != holder:
                holder, since = first.lock, clock.monotonic()
            if not holder or clock.monotonic() - since > ABANDONED_SECONDS:
                since = clock.monotonic()
                send(mine.model_copy(update={"breaks": holder.token if holder else None}))
            else:
                editor.wait_for_news()
            editor.catch_up([first])
        editor.catch_up(editor.shards)
        if not first.lock or first.lock.token != mine.token or clock.monotonic() - since > ABANDONED_SECONDS / 2:
            raise TryAgain("Kafka answered too slowly to keep other changes out. Nothing was changed. Try again.")
        yield
    finally:
        with suppress(Unavailable):
            send(mine.model_copy(update={"held": False}))
