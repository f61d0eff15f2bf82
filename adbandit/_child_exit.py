"""Runs a last step in a child of `multiprocessing`, where exit handlers may never run.

Such a child either returns and calls `os._exit`, or gets SIGTERM, as a pool's workers do when its `with` block ends.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

REPEAT_SIGNAL_SECONDS = 0.1


class ChildExit:
    def __init__(self, last_step: Callable[[], None]) -> None:
        self._last_step = last_step
        self._prepared_in: int | None = None
        self._wakeup_fd: int | None = None
        self._pending_call: object = None  # Kept alive until it is made.
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._release_signal)

    def prepare(self) -> None:
        """It does nothing in any other kind of process."""
        multiprocessing = sys.modules.get("multiprocessing")
        if not multiprocessing or not multiprocessing.parent_process() or self._prepared_in == os.getpid():
            return
        from multiprocessing.util import Finalize

        self._prepared_in = os.getpid()
        Finalize(None, self._last_step, exitpriority=0)
        if os.name != "posix":
            return
        if threading.current_thread() is threading.main_thread():
            self._take_signal()
        else:
            self._take_signal_in_main_thread()

    def _take_signal_in_main_thread(self) -> None:
        """Only that thread may set a handler. The interpreter makes the call there between two of its instructions."""
        import ctypes

        def call(_: object) -> int:
            with suppress(RuntimeError, OSError):
                self._take_signal()
            return 0

        self._pending_call = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(call)
        ctypes.pythonapi.Py_AddPendingCall(self._pending_call, None)

    def _take_signal(self) -> None:
        if signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
            return
        reading_end, writing_end = os.pipe()
        os.set_blocking(writing_end, False)
        threading.Thread(target=self._repeat_signal, args=[reading_end], name="adbandit-exit", daemon=True).start()
        earlier = signal.set_wakeup_fd(writing_end, warn_on_full_buffer=False)
        if earlier == -1:
            self._wakeup_fd = writing_end
        else:  # An event loop has it, and wakes the main thread itself.
            signal.set_wakeup_fd(earlier)
            os.close(writing_end)
        signal.signal(signal.SIGTERM, self._terminate)

    def _terminate(self, *_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        try:
            self._last_step()
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.raise_signal(signal.SIGTERM)

    def _repeat_signal(self, reading_end: int) -> None:
        """Python misses a signal that comes just before its main thread blocks, and the parent would wait for ever."""
        with open(reading_end, "rb", buffering=0) as pipe:
            for number in iter(lambda: pipe.read(1), b""):
                if number[0] == signal.SIGTERM:
                    time.sleep(REPEAT_SIGNAL_SECONDS)
                    if signal.getsignal(signal.SIGTERM) == self._terminate:
                        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    def _release_signal(self) -> None:
        """A signal for a grandchild must not be reported to the child's pipe."""
        if signal.getsignal(signal.SIGTERM) == self._terminate:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if self._wakeup_fd is not None:
            current = signal.set_wakeup_fd(-1)
            if current != self._wakeup_fd:
                signal.set_wakeup_fd(current)
            self._wakeup_fd = None
