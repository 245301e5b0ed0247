"""`GET /api/events`: the live state as server-sent events."""

from __future__ import annotations

import socket
import time

from benchtest.web.handler import Handler
from benchtest.web.messages import as_json

# Ten updates a second look continuous, and cost the meter's process almost nothing.
UPDATE_GAP_S = 0.1
# index.html reconnects after missing two of these, which is how it notices that the lid was closed.
PING_S = 5
# With megabytes of buffer, a tab that has stopped reading would go unnoticed for minutes.
SEND_BUFFER_BYTES = 65536


def stream_events(handler: Handler) -> None:
    """Each connection opens with the whole state, so a reload and a restarted backend need no more."""
    events = handler.server.app.bench.events
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
    handler.begin(200, "text/event-stream")
    seq = 0
    while True:  # until a write fails or times out
        if update := events.since(seq, PING_S):
            seq = update.seq
            handler.wfile.write(b"data: " + as_json(update).body + b"\n\n")
            time.sleep(UPDATE_GAP_S)
        else:
            handler.wfile.write(b"event: ping\ndata: {}\n\n")
