"""Stands in for open dashboard tabs: `python -m benchmarks.tabs URL COUNT` reads that many event streams."""

from __future__ import annotations

import sys
import threading

from benchtest.chat.http import exchange, fetch


def listen(url: str) -> None:
    revision = None
    with exchange(f"{url}/api/events") as call:
        for line in call.response:
            # As the page does, it fetches the live view again whenever the run has changed.
            now = line.partition(b'"revision":')[2].partition(b",")[0]
            if now and now != revision:
                revision = now
                fetch(f"{url}/api/live", timeout_s=30)


if __name__ == "__main__":
    for _ in range(int(sys.argv[2])):
        threading.Thread(target=listen, args=(sys.argv[1],)).start()
