"""Errors, typed by the response they call for."""


class AdbanditError(Exception):
    """Stop. The message names the cause and what to do next."""


class Unavailable(AdbanditError):
    """Kafka did not answer, or did not confirm a write. Worth retrying on a new connection."""


class NotYet(Unavailable):
    """A leader is about to be elected, or one broker did not answer. Worth retrying on the same connection."""


class TryAgain(AdbanditError):
    """Another change or a reshard was in the way. The same command may succeed once that is over."""


class CannotDecodeYet(AdbanditError):
    """A service that decoding needs, such as a schema registry, has failed. The same records are tried again."""


class Denied(AdbanditError):
    """Kafka refused our credentials or rights."""

    @classmethod
    def for_action(cls, action: str, code: str) -> "Denied":
        return cls(f"Not allowed to {action} ({code}). `adbandit topics` lists the topics and ACLs to ask for.")


class Refused(AdbanditError):
    """Kafka will not do what was asked, however often it is asked."""

    def __init__(self, action: str, reason: str) -> None:
        super().__init__(f"Kafka refused to {action}: {reason}")
        self.reason = reason


class TooFewBrokers(Refused):
    """The cluster cannot hold as many replicas as were asked for."""
