"""What came of the tool calls, as the agent's next request tells it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from benchtest.chat.reply import ToolCall
from benchtest.codec import Json
from benchtest.findings.faults import Fault
from benchtest.findings.prompts import calls_of
from benchtest.findings.tool_calls import quoted
from benchtest.meter.text import message_text
from benchtest.records.run import Call

REPEATED = "tool-call-repeated"
# A second try is a fair answer to a failure.
MIN_TRIES = 3
# Chat completions has no field for a tool's failure, so the two ends of its result are read.
_END_CHARS = 200
_FAILURE = re.compile(
    r"(?i:\berror\b|\bfail(?:ed|ure)\b|\binvalid\b|\bdenied\b|not found|no such\b|could not\b|\bcannot\b"
    r"|unsupported call|unknown tool|traceback|\bexit(?:ed with)? (?:status|code):? [1-9])|\bE[A-Z]{4,}:"
    r"|(?m:^[\w.]*(?:Error|Exception):)"
)


class Results:
    def __init__(self) -> None:
        self.succeeded: set[int] = set()
        """The calls whose tool calls were all carried out."""
        self._seen: set[int] = set()
        self._failing: dict[tuple[str, str], list[Fault]] = defaultdict(list)
        self._repeats: list[Fault] = []

    def add(self, call: Call, messages: list[Json]) -> None:
        """`messages` end with `call`'s reply and what the agent answered."""
        at = next(at for at in reversed(range(len(messages))) if messages[at].get("role") == "assistant")
        answers = [message for message in messages[at:] if message.get("role") == "tool"]
        by_id = {str(answer.get("tool_call_id")): answer for answer in answers}
        failures = []
        for (call_id, name, arguments), answer in zip(calls_of(messages[at]), answers, strict=False):
            result = message_text(by_id.get(call_id, answer) if len(by_id) == len(answers) else answer)
            failures.append(bool(_FAILURE.search(f"{result[:_END_CHARS]}\n{result[-_END_CHARS:]}")))
            self._tried(call, ToolCall(call_id, name, arguments), result if failures[-1] else None)
        if failures and not any(failures):
            self.succeeded.add(call.index)

    def repeats(self) -> Iterator[Fault]:
        self._settle()
        yield from {fault.call: fault for fault in self._repeats}.values()

    def _tried(self, call: Call, tool_call: ToolCall, failure: str | None) -> None:
        key = (tool_call.name, "".join(tool_call.arguments.split()))
        if hash(key) not in self._seen:  # something new was done, after which another try is reasonable
            self._seen.add(hash(key))
            self._settle()
        if failure is None:  # it was waiting for something, which has come
            self._failing.pop(key, None)
        elif not self._failing[key] or self._failing[key][-1].call != call.index:
            what = "the model made a failing tool call again, with nothing new between"
            fault = Fault(REPEATED, "model", what, excerpt=quoted(tool_call, failure), call=call.index)
            self._failing[key].append(fault)

    def _settle(self) -> None:
        self._repeats += [
            fault for tries in self._failing.values() if len(tries) >= MIN_TRIES for fault in tries[1:]
        ]
        self._failing.clear()
