"""A cell's findings, in one pass over its trace."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from benchtest.chat.reply import Reply, ToolCall, Usage
from benchtest.findings.cache import cache_faults
from benchtest.findings.faults import Fault, findings_from
from benchtest.findings.lineage import Conversations
from benchtest.findings.reading import reading_times_s
from benchtest.findings.results import REPEATED, Results
from benchtest.findings.tool_calls import LOST, tool_fault
from benchtest.meter.trace import TracedCall, read_trace
from benchtest.records.findings import Finding
from benchtest.records.kinds import kind_of
from benchtest.records.run import Call, Cell

# A call's markup, and the end of the turn, are counted and never sent.
MAX_MARKUP_TOKENS = 64


def is_session(cell: Cell) -> bool:
    """Whether its calls are an agent's work, and not questions or a sweep."""
    kind = kind_of([cell])
    return bool(cell.calls) and (kind.uses_harness or kind.is_replay or kind.is_live)


def with_findings(cell: Cell, trace: Path) -> Cell:
    """Stored ones stay, as a verdict rests on them. A damaged trace raises InputError."""
    if cell.findings or not is_session(cell) or not trace.is_file():
        return cell
    return replace(
        cell, findings=examine(cell, read_trace(trace), judges_replies=not kind_of([cell]).is_replay)
    )


def examine(cell: Cell, trace: Iterable[TracedCall], judges_replies: bool = True) -> tuple[Finding, ...]:
    """`judges_replies` is false where nothing acted on them, as in a replay."""
    calls = {call.index: call for call in cell.calls if _is_answered(call)}
    conversations, results, turns, of_replies = Conversations(), Results(), [], []
    hides_reasoning = False
    for traced in trace:
        if not (call := calls.get(traced.index)) or not traced.request["messages"]:
            continue
        reply = _reply(call, traced)
        turns.append(turn := conversations.add(call, traced, reply))
        if not judges_replies:
            continue
        if turn.parent and turn.moved_on:
            results.add(turn.parent, traced.request["messages"])
        hides_reasoning |= _hides_reasoning(reply)
        if fault := tool_fault(reply, traced.request):
            is_doubtful = fault.kind == LOST and fault.cause == "unknown" and bool(reply.content.strip())
            of_replies.append((replace(fault, call=call.index), is_doubtful))

    faults = list(cache_faults(turns, cell.recipe.prompt_cache))
    charged_s: dict[int, float] = defaultdict(float)
    for fault in faults:
        charged_s[fault.call] += fault.cost_s or 0
    waits_s = reading_times_s(turns)

    def costed(fault: Fault) -> Fault:
        """What a call read stays in the cache, and so is no waste, unless it was a repeat's own failure."""
        call, is_repeat = calls[fault.call], fault.kind == REPEATED
        useful_s = max(charged_s[call.index], 0 if is_repeat else waits_s.get(call.index, 0))
        is_taken = call.index in results.succeeded and not is_repeat
        cost_s = 0 if is_taken else max(0.001, call.duration_s - useful_s)
        return replace(fault, cost_s=cost_s, shown_by=(call.index,))

    may_hide = hides_reasoning or cell.recipe.thinking
    sure = [fault for fault, is_doubtful in of_replies if not (is_doubtful and may_hide)]
    by_call = {fault.call: fault for fault in (*results.repeats(), *sure)}
    return findings_from([*faults, *map(costed, by_call.values())])


def _is_answered(call: Call) -> bool:
    """The counts of a prompt that the server cut say nothing of what it reused."""
    return not call.error and call.finish_reason != "interrupted" and "prompt-cut" not in call.flags


def _reply(call: Call, traced: TracedCall) -> Reply:
    said = traced.reply
    usage = Usage(
        output_tokens=0 if call.tokens_estimated else call.output_tokens,
        reasoning_tokens=call.reasoning_tokens,
    )
    tool_calls = tuple(ToolCall(each["id"], each["name"], each["arguments"]) for each in said["tool_calls"])
    return Reply(said["content"], said["reasoning"], tool_calls, said["finish_reason"], usage)


def _hides_reasoning(reply: Reply) -> bool:
    """A reply whose call did arrive, and that still has more tokens than bytes."""
    sent = reply.content + reply.reasoning + "".join(call.name + call.arguments for call in reply.tool_calls)
    allowed = len(sent.encode(errors="replace")) + MAX_MARKUP_TOKENS * len(reply.tool_calls)
    return bool(reply.tool_calls) and (reply.usage.output_tokens or 0) > allowed
