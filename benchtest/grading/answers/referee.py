"""Grades in a process of its own, so that no pattern, schema or reply can hang a run.

Python's regular expressions hold the interpreter's lock and ignore other threads, so a runaway one can only
be ended from outside.
"""

from __future__ import annotations

import socket
import time
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any

from benchtest.grading.answers.base import STOPPED, Answer, Grade, Grader, Sandbox
from benchtest.grading.answers.code import Code
from benchtest.machine.child import Child, python_argv

# Sound graders take milliseconds on the longest reply, also on a busy machine.
TIME_LIMIT_S = 5.0
START_LIMIT_S = 60.0

_CHANNEL_FD = 3


class Referee:
    """A context manager. Its process starts when it is first needed, and again after it was ended."""

    def __init__(self, sandbox: Sandbox, time_limit_s: float = TIME_LIMIT_S) -> None:
        self._sandbox, self._time_limit_s = sandbox, time_limit_s
        self._worker: tuple[Child, Connection] | None = None

    def grade(self, grader: Grader, answer: Answer) -> Grade:
        if self._sandbox.is_stopped():
            return STOPPED
        if isinstance(grader, Code):  # it has a process and a time limit of its own
            return grader.grade(replace(answer, sandbox=self._sandbox))
        try:
            channel = self._channel()
            channel.send((grader, answer))
            grade: Grade = self._receive(channel, self._time_limit_s)
        except TimeoutError:
            self.close()
            if self._sandbox.is_stopped():
                return STOPPED
            fix = "Simplify its pattern or schema: a repeat inside a repeat, such as (a+)+, can run for ever."
            return Grade(None, f"the grader was ended after {self._time_limit_s:g} s. {fix}")
        except (OSError, EOFError) as error:
            self.close()
            return Grade(None, f"the grader's process failed: {error!r}")
        return grade

    def close(self) -> None:
        if self._worker:
            child, channel = self._worker
            self._worker = None
            channel.close()
            child.stop()

    def __enter__(self) -> Referee:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _channel(self) -> Connection:
        if self._worker is None:
            ours, theirs = socket.socketpair()
            with ours, theirs:
                argv = python_argv(__name__)
                self._worker = Child(argv, fds={_CHANNEL_FD: theirs.fileno()}), Connection(ours.detach())
            self._receive(self._worker[1], START_LIMIT_S)
        return self._worker[1]

    def _receive(self, channel: Connection, limit_s: float) -> Any:
        deadline = time.monotonic() + limit_s
        while not channel.poll(0.05):
            if time.monotonic() > deadline or self._sandbox.is_stopped():
                raise TimeoutError
        return channel.recv()


def main() -> None:
    channel = Connection(_CHANNEL_FD)
    channel.send("ready")
    while True:
        grader, answer = channel.recv()
        try:
            grade = grader.grade(answer)
        except RecursionError:
            grade = Grade(None, "the schema's references go too deep to follow")
        channel.send(grade)
