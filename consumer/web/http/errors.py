"""The one form in which the /v1 routes of `serve` and `ui` refuse a request."""

from typing import Annotated

import msgspec
from msgspec import Meta


class Error(msgspec.Struct, omit_defaults=True):
    """Why a request was refused."""

    error: Annotated[str, Meta(description="A word for programs to act on, such as `invalid`.")]
    message: Annotated[str, Meta(description="The cause, and what to do next.")]
    place: Annotated[str, Meta(description="Where in the body the fault is, such as `clicks[3].campaign`.")] = ""


class ApiError(Exception):
    """Raised by a route, and answered with `status` and `body`."""

    def __init__(self, status: int, code: str, message: str, place: str = "") -> None:
        super().__init__(message)
        self.status, self.code, self.message, self.place = status, code, message, place

    @property
    def body(self) -> bytes:
        # A message may quote a caller's text, which may hold a surrogate.
        message, place = (text.encode(errors="replace").decode() for text in (self.message, self.place))
        return msgspec.json.encode(Error(self.code, message, place))
