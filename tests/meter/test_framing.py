import http.client
import io
import random
from types import SimpleNamespace

import pytest

from benchtest.meter.framing import Framing


def response(body):
    head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
    parsed = http.client.HTTPResponse(SimpleNamespace(makefile=lambda _: io.BytesIO(head + body)))
    parsed.begin()
    return parsed


def test_it_agrees_with_http_client_wherever_the_bytes_are_cut():
    rng = random.Random(6)
    for _ in range(200):
        chunks = [bytes(rng.choices(b"0a\r\n", k=rng.randint(1, 40))) for _ in range(rng.randint(0, 6))]
        body = b"".join(b"%X;x=1\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks) + b"0\r\n\r\n"
        framing, size = Framing(response(b"")), rng.randint(1, 30)
        payload = b"".join(framing.payload(body[at : at + size]) for at in range(0, len(body), size))
        assert payload == response(body).read()
        assert (framing.ended, framing.closing()) == (True, b"")


def test_a_body_can_be_closed_at_any_point_after_done():
    body = b"e\r\ndata: [DONE]\n\n\r\n0\r\n\r\n"
    for cut in range(body.index(b"]") + 1, len(body) + 1):
        framing = Framing(response(b""))
        framing.payload(body[:cut])
        assert body[:cut] + framing.closing() == body


def test_malformed_chunks_are_refused():
    with pytest.raises(http.client.HTTPException):
        Framing(response(b"")).payload(b"not a size " * 40)
