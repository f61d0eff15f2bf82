"""What became of every record read."""

from dataclasses import asdict, dataclass


@dataclass
class Ledger:
    """`read` always equals the sum of the rest."""

    read: int = 0
    counted: int = 0
    duplicate: int = 0
    late: int = 0
    orphan: int = 0
    waiting: int = 0
    undeclared: int = 0
    ignored: int = 0
    invalid: int = 0

    def __add__(self, other: "Ledger") -> "Ledger":
        return Ledger(**{name: count + getattr(other, name) for name, count in asdict(self).items()})
