"""HTTP body framing, taken off after the fact.

`http.client` takes it off as it reads, which doubles the processor time that each token costs. The meter
instead passes the framed bytes straight on, and reads them later, in batches.
"""

from __future__ import annotations

import http.client
import re

_LAST_CHUNK = b"0\r\n\r\n"
_SIZE_LINE = re.compile(rb"([0-9a-fA-F]{1,8})[^\n]{0,256}\n")
_MAX_SIZE_LINE_BYTES = 300


class Framing:
    def __init__(self, response: http.client.HTTPResponse) -> None:
        self._chunked = bool(response.chunked)
        self._length = response.length
        self._pending = b""
        self._left = 0
        """Of the current chunk, with the line end that follows it."""
        self._in_last_chunk = False

    @property
    def header(self) -> str | None:
        """None for a body that ends when the connection closes."""
        if self._chunked:
            return "Transfer-Encoding: chunked"
        return None if self._length is None else f"Content-Length: {self._length}"

    @property
    def ended(self) -> bool:
        return self._in_last_chunk or self._length == 0

    def payload(self, data: bytes) -> bytes:
        if not self._chunked:
            self._length = self._length and max(0, self._length - len(data))
            return data
        if not (self._pending or self._left or self._in_last_chunk) and (line := _SIZE_LINE.match(data)):
            payload = data[line.end() : -2]
            if payload and len(payload) == int(line[1], 16):  # one whole chunk, as nearly every read is
                return payload
        data, parts, at = self._pending + data, [], 0
        while at < len(data):
            if not self._left:
                if self._in_last_chunk or not (line := _SIZE_LINE.match(data, at)):
                    break
                size, at = int(line[1], 16), line.end()
                self._left, self._in_last_chunk = size + 2, not size
            parts.append(data[at : at + max(0, self._left - 2)])
            taken = min(self._left, len(data) - at)
            self._left -= taken
            at += taken
        self._pending = data[at:]
        if len(self._pending) > _MAX_SIZE_LINE_BYTES and not self._in_last_chunk:
            raise http.client.HTTPException("the reply's chunks are malformed")
        return b"".join(parts)

    def closing(self) -> bytes:
        """What would end the body properly from here, for a server that says [DONE] and then lingers."""
        if not self._chunked:
            return b""
        rest_of_chunk = b"\r\n".rjust(min(self._left, 1024), b"\n")[-self._left :] if self._left else b""
        return rest_of_chunk + (b"" if self._in_last_chunk else _LAST_CHUNK[len(self._pending) :])
