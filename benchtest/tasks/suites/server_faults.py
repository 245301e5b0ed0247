"""Replies that came with no error, and yet are not what the model wrote. They are not graded."""

from __future__ import annotations

from dataclasses import dataclass

from benchtest.chat.reply import Reply
from benchtest.codec import Json
from benchtest.findings.tool_calls import tool_fault
from benchtest.records.run import Failure

# An empty reply still counts its end token, and with some templates an empty thought.
MAX_EMPTY_TOKENS = 8
CONTEXT_SLACK_TOKENS = 16


@dataclass(frozen=True)
class Setback:
    """Why a question has no answer to grade."""

    failure: Failure
    reason: str


def fault_in(reply: Reply, request: Json, ctx_tokens: int | None) -> Setback | None:
    usage = reply.usage
    written = usage.output_tokens or 0
    if reply.finish_reason == "content_filter":
        return Setback("server", "not graded: the server's content filter ended the reply")
    if reply.finish_reason == "length":
        spare = (ctx_tokens or 0) - (usage.prompt_tokens or 0) - written
        is_full = ctx_tokens and abs(spare) <= CONTEXT_SLACK_TOKENS and written < request.get("max_tokens", 0)
        return (
            Setback("context", "not graded: the context was full before the reply ended") if is_full else None
        )
    if (fault := tool_fault(reply, request)) and fault.cause == "server":
        return Setback("tools", f"not graded: {fault.what}")
    if (
        not (reply.content.strip() or reply.reasoning or reply.tool_calls)
        and written - (usage.reasoning_tokens or 0) > MAX_EMPTY_TOKENS
    ):
        return Setback("server", f"not graded: the server counted {written} tokens, and sent none of them")
    return None
