"""The journal's records that are not events. Each is stored as JSON, and applies itself; command.py says how."""

from functools import reduce
from operator import or_
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from consumer.journal.entry import CommandFields
from consumer.journal.stored import TooNew
from consumer.learner.commands import (
    conclude,
    declare,
    delete,
    erase_feature,
    exclude,
    features,
    import_,
    inputs,
    lock,
    pause,
    reset,
    retire,
    stray_names,
    undo,
)
from consumer.learner.commands.command import Command

COMMANDS: list[type[Command]] = [
    conclude.Conclude,
    conclude.Expire,
    declare.Declare,
    delete.Delete,
    erase_feature.EraseFeature,
    exclude.Exclude,
    features.Features,
    import_.Import,
    inputs.Rewind,
    inputs.Start,
    lock.Lock,
    pause.Pause,
    pause.PauseEverywhere,
    reset.Reset,
    retire.Retire,
    stray_names.StrayNames,
    undo.Undo,
]
_UNION: Any = Annotated[reduce(or_, COMMANDS), Field(discriminator="kind")]
_ANY_COMMAND: TypeAdapter[Command] = TypeAdapter(_UNION)


def parse(fields: CommandFields) -> Command:
    """Understands all of it, or raises `TooNew`."""
    try:
        return _ANY_COMMAND.validate_python(fields)
    except ValidationError as error:
        raise TooNew.of(error) from None
