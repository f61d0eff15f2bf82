"""Runs several processes against one broker in memory, and decides before each of their calls which goes on."""

import threading

from adbandit._errors import AdbanditError


class Killed(BaseException):
    pass


class Process:
    """It runs only while `advance` lets it, so to leave it alone is to freeze it."""

    def __init__(self, cluster, work):
        self.calls, self.result, self.refusal, self.finished, self.next_call = 0, None, None, False, None
        self._allowed, self._killed, self._failure = 0, False, None
        self._may_run, self._has_stopped = threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=self._run, args=(_Watched(cluster, self), work), daemon=True).start()

    @property
    def succeeded(self):
        return self.finished and not self.refusal and not self._killed

    def advance(self, calls=100_000):
        if not self.finished:
            self._allowed = calls
            self._may_run.release()
            self._has_stopped.acquire()
        if self._failure:
            raise self._failure
        return self

    def kill(self):
        self._killed = not self.finished
        self.advance()

    def before_call(self, name):
        self.next_call = name
        while not self._allowed and not self._killed:
            self._has_stopped.release()
            self._may_run.acquire()
        if self._killed:
            raise Killed
        self._allowed -= 1
        self.calls += 1

    def _run(self, cluster, work):
        self._may_run.acquire()
        try:
            self.result = work(cluster)
        except AdbanditError as error:
            self.refusal = str(error)
        except Killed:
            pass
        except Exception as error:
            self._failure = error
        self.finished = True
        self._has_stopped.release()


class _Watched:
    def __init__(self, target, process):
        self._target, self._process = target, process

    def __getattr__(self, name):
        attribute = getattr(self._target, name)
        if not callable(attribute) or name in ("close", "position", "flush", "writer"):
            return (lambda: _Watched(attribute(), self._process)) if name == "writer" else attribute

        def call(*arguments, **options):
            self._process.before_call(name)
            result = attribute(*arguments, **options)
            return _Watched(result, self._process) if name in ("reader", "join") else result

        return call
