"""A request's first line and headers.

`http.server` reads them with the e-mail parser, which in a process that has been idle takes up to half of
the millisecond that the meter may add to a request.
"""

from typing import BinaryIO, NamedTuple

from benchtest.errors import InputError

MAX_HEAD_BYTES = 2**16


class Head(NamedTuple):
    method: str
    route: str
    """The path, without a query or a closing slash."""
    headers: dict[str, str]
    """With lower-case names. The values of one that is repeated are joined by commas."""


def read_head(stream: BinaryIO) -> Head:
    line = stream.readline(MAX_HEAD_BYTES)
    words, room_bytes = line.decode("latin-1").split(), MAX_HEAD_BYTES - len(line)
    if len(words) != 3 or not words[2].startswith("HTTP/1."):
        raise InputError("the meter takes plain HTTP/1.1 requests")
    headers: dict[str, str] = {}
    while (line := stream.readline(room_bytes)) not in (b"\r\n", b"\n"):
        if not line:
            raise InputError(f"the headers are cut off, or over {MAX_HEAD_BYTES >> 10} KiB")
        room_bytes -= len(line)
        name, _, value = line.decode("latin-1").partition(":")
        name, value = name.strip().lower(), value.strip()
        headers[name] = f"{headers[name]},{value}" if name in headers else value
    return Head(words[0], words[1].partition("?")[0].rstrip("/"), headers)
