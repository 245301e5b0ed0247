"""Runs suites and graders without an orchestrator round them."""

import json

from benchtest.cancel import Cancel
from benchtest.chat.client import complete
from benchtest.chat.reply import ToolCall
from benchtest.chat.target import Quirks, Target
from benchtest.config import Config
from benchtest.grading.answers.base import Answer, Sandbox
from benchtest.records.plan import Settings
from benchtest.records.run import Call
from benchtest.tasks.base import Context, MeteredReply, TaskSource
from benchtest.tasks.suites.load import load_suite


def sandbox(home, is_stopped=lambda: False):
    home.work.mkdir(exist_ok=True)
    return Sandbox(home, home.work, False, is_stopped)


def calling(*calls):
    """A submission of tool calls, each given as (name, arguments). Text arguments are sent as they are."""
    made = (ToolCall("id", name, a if isinstance(a, str) else json.dumps(a)) for name, a in calls)
    return Answer("", tuple(made))


def saved(home, content, name="mine.json"):
    """Save a suite in the data folder and load it."""
    home.suites.mkdir(exist_ok=True)
    text = content if isinstance(content, (str, bytes)) else json.dumps(content, indent=1)
    (home.suites / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_suite(name, TaskSource(home))


class SuiteSession:
    """Talks to scripted servers directly. `log` has the order of what the task did."""

    def __init__(self, home, server, *, judge=None, call_flags=(), **context):
        home.work.mkdir(exist_ok=True)
        defaults = {"config": Config(), "settings": Settings(), "ctx_tokens": 32768, "max_tokens": 16384}
        self.context = Context(
            **{**defaults, "quirks": Quirks(), **context},
            home=home,
            cell_dir=home.work,
            work_dir=home.work,
            salt="",
            cancel=Cancel(),
            stop=Cancel(),
            has_judge=judge is not None,
        )
        self.server, self.judge, self.call_flags = server, judge, dict(call_flags)
        self.log = []

    def ask(self, request, *, label="", cold=False):
        index = self.log.count("ask")
        self.log.append("ask")
        reply = complete(Target(self.server.url), request, cancel=self.context.cancel)
        return MeteredReply(reply, Call(index, 0, 0, label, flags=self.call_flags.get(index, ())))

    def start_clock(self):
        self.log.append("start")

    def stop_clock(self):
        self.log.append("stop")

    def ask_judge(self, request):
        self.log.append("judge")
        return complete(Target(self.judge.url), request)

    def narrate(self, kind, text):
        pass
