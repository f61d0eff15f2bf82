"""What the client must know of uWSGI, which forks its workers without telling Python.

uWSGI also forks without the interpreter's lock. A worker that is forked while a thread holds that lock, or asks for
it, hangs for good. So no thread of ours may be left running in the process that loads the application.
"""

import os
import sys
from collections.abc import Callable
from typing import Any

from adbandit._errors import AdbanditError


def _server() -> Any:
    """uWSGI puts this module in place before it loads the application."""
    module = sys.modules.get("uwsgi")
    return module if hasattr(module, "has_threads") else None


def require_threads() -> None:
    server = _server()
    if server and not server.has_threads:
        raise AdbanditError(
            "uWSGI runs without Python threads, so the client could neither follow the weights nor send events. "
            "Start uWSGI with --enable-threads."
        )


def is_loader() -> bool:
    """Whether uWSGI will fork its workers from this process."""
    server = _server()
    if not server or server.worker_id() != 0:
        return False
    return server.masterpid() in (0, os.getpid())  # It is 0 without a master. Mules and spoolers have no worker id.


def call_in_each_worker(function: Callable[[], None]) -> None:
    """Before the worker's first request, unless the application replaces the hook later."""
    server = _server()
    earlier_hook = getattr(server, "post_fork_hook", None)

    def hook() -> None:
        if earlier_hook:
            earlier_hook()
        function()

    server.post_fork_hook = hook
