"""What a route is given, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from benchtest.codec import ShapeError, compact_json, decode
from benchtest.errors import BusyError, InputError, NeedsKeyError, NotFoundError
from benchtest.files import parse_json

JSON_TYPE = "application/json"
T = TypeVar("T")


class RefusedError(InputError):
    """A request that is turned away with a particular HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Request:
    params: tuple[str, ...] = ()
    """The variable parts of the path, unquoted."""
    query: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""

    def json(self) -> Any:
        return parse_json(self.body or b"{}", "The request")

    def whole_number(self, name: str) -> int | None:
        text = self.query.get(name)
        if text is not None and not (text.isdecimal() and len(text) < 16):
            raise InputError(f"{name}={text} is not a whole number. Use digits only.")
        return None if text is None else int(text)

    def read(self, kind: type[T]) -> T:
        try:
            return decode(kind, self.json())
        except ShapeError as error:
            raise InputError(f"In the request, {error}") from None


@dataclass(frozen=True)
class Response:
    body: bytes
    content_type: str = JSON_TYPE
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


def as_json(value: object, status: int = 200) -> Response:
    """What a route gives, unless that is a response already."""
    if isinstance(value, Response):
        return value
    return Response(compact_json(value).encode(), status=status)


def as_error(error: InputError | OSError) -> Response:
    if isinstance(error, OSError):
        fix = "Check the permissions and free space, or set BENCHTEST_HOME to another folder."
        return as_json({"error": f"{error}. {fix}"}, 500)
    if isinstance(error, NeedsKeyError):
        return as_json({"error": str(error), "needs_key": error.url}, 400)
    if isinstance(error, RefusedError):
        return as_json({"error": str(error)}, error.status)
    status = 404 if isinstance(error, NotFoundError) else 409 if isinstance(error, BusyError) else 400
    return as_json({"error": str(error)}, status)
