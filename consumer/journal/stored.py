"""The rule for all that is stored: what a reader does not understand stops it before it changes any state."""

from pydantic import BaseModel, ConfigDict, ValidationError

from adbandit._errors import AdbanditError

VERSION = 3  # Of journal records, snapshots and exports.


class Stored(BaseModel):
    """Refuses unknown keys, as `Strict` does for the models that users also write by hand."""

    model_config = ConfigDict(extra="forbid")


class Damaged(AdbanditError):
    """The message continues a sentence that names the record."""


class TooNew(AdbanditError):
    """The message continues a sentence that names the record."""

    def __init__(self, unknown: str) -> None:
        super().__init__(f"has {unknown}, which this adbandit does not know. Upgrade it. Nothing is lost")

    @classmethod
    def of(cls, error: ValidationError) -> "TooNew":
        """Whole, well-formed JSON that does not validate was written by a later release."""
        problem = error.errors()[0]
        return cls(f"a value at {'.'.join(map(str, problem['loc'])) or 'its top'} ({problem['msg'].rstrip('.')})")
