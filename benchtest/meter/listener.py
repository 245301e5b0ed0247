"""A loopback port whose threads wait for connections before they come.

`socketserver` starts a thread after each has come, which alone takes a third of the millisecond that the
meter may add to a request.
"""

import contextlib
import socket
import threading
import time
from collections.abc import Callable

MAX_CONNECTIONS = 256


class Listener:
    def __init__(self, port: int, serve: Callable[[socket.socket], None]) -> None:
        self._socket = socket.create_server(("127.0.0.1", port), backlog=MAX_CONNECTIONS)
        self.port: int = self._socket.getsockname()[1]
        self._serve = serve
        self._lock = threading.Lock()
        self._threads: list[threading.Thread] = []
        self._waiting = self._serving = 0
        self._is_closed = False
        with self._lock:
            for _ in range(2):  # one for a call, and one that listens meanwhile
                self._add_thread()

    @property
    def is_busy(self) -> bool:
        return self._serving > 0

    def close(self) -> None:
        """Waits for the connections that are being served."""
        with self._lock:
            waiting = 0 if self._is_closed else self._waiting
            self._is_closed = True
        # Closing a socket does not wake a thread that waits on it, on every system; a connection does.
        for _ in range(waiting):
            with contextlib.suppress(OSError):
                socket.create_connection(("127.0.0.1", self.port)).close()
        for thread in self._threads:
            thread.join()
        self._socket.close()

    def _add_thread(self) -> None:
        thread = threading.Thread(target=self._take_turns, name="meter", daemon=True)
        thread.start()
        self._threads.append(thread)
        self._waiting += 1

    def _take_turns(self) -> None:
        while not self._is_closed:
            try:
                connection, _ = self._socket.accept()
            except OSError:  # out of descriptors, or the client gave up first
                time.sleep(0.05)
                continue
            with connection:
                with self._lock:
                    if self._is_closed or self._serving >= MAX_CONNECTIONS:
                        continue
                    if self._waiting == 1:
                        self._add_thread()
                    self._waiting, self._serving = self._waiting - 1, self._serving + 1
                try:
                    self._serve(connection)
                finally:
                    with self._lock:
                        self._serving -= 1
            with self._lock:  # not if `serve` raised, which ends the thread
                self._waiting += 1
