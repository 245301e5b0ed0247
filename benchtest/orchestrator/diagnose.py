"""Names the layer that failed. It goes by the traffic and the artifact, never by an exit status."""

from __future__ import annotations

from benchtest.chat import thinking
from benchtest.chat.reply import Reply, is_overflow, is_tools_refusal
from benchtest.findings.tool_calls import AS_TEXT, LOST
from benchtest.records.findings import kind_named
from benchtest.records.run import Cell, Failure
from benchtest.tasks.base import Delivery

Diagnosis = tuple[Failure, str]

# A reply that ends on "length" this near the context's end was stopped by the context, not the cap.
_CONTEXT_SLACK_TOKENS = 16
_MORE_CONTEXT = "Raise the context size, or use a harness with a smaller prompt."
_NO_TOOLS = (
    "tools were offered and none was called, so it seems that the model or server cannot call tools. "
    "Try a model whose chat template has them, or aider or raw."
)


def diagnose_build(
    delivery: Delivery, cell: Cell, last_reply: Reply | None, ctx_tokens: int | None, gave_up: bool
) -> Diagnosis | None:
    """None for a sound cell. `gave_up` says that benchtest ended it because its calls kept failing."""
    calls = cell.calls
    words = f" ({delivery.last_words.strip()})" if delivery.last_words else ""
    if delivery.halted:
        return "agent", delivery.halted
    if delivery.out_of_context and not (delivery.artifact or any(call.error for call in calls)):
        return "context", f"the agent found the context too small{words}. {_MORE_CONTEXT}"
    if not calls:
        return "no-request", f"the agent never sent a request{words}"
    ended = [call for call in calls if call.finish_reason != "interrupted"] or calls
    last = next(call for call in reversed(ended) if call.error) if gave_up else ended[-1]
    if last.error:
        return diagnose_error(last.error)
    if delivery.artifact:
        return None

    used_tokens = (last.prompt_tokens or 0) + last.output_tokens
    if any("prompt-cut" in call.flags for call in calls):
        return (
            "context",
            f"the context was too small, and the server silently cut the prompt. {_MORE_CONTEXT}",
        )
    if (
        last.finish_reason == "length"
        and ctx_tokens
        and abs(ctx_tokens - used_tokens) <= _CONTEXT_SLACK_TOKENS
    ):
        return "context", f"the context was too small: it was full at {used_tokens:,} tokens. {_MORE_CONTEXT}"
    if last.finish_reason == "length" and last_reply and _only_thought(last_reply):
        return (
            "thinking",
            "the model ran out of tokens while thinking. Raise the output cap, or turn thinking off.",
        )
    in_last = {found.kind for found in cell.findings for loss in found.losses if loss.call == last.index}
    was_offered = any(call.tools_offered and call.finish_reason != "interrupted" for call in calls)
    is_cut_in_call = last_reply and last_reply.lost_its_call and last.finish_reason == "length"
    called = is_cut_in_call or delivery.tool_calls or any(call.tool_calls for call in calls)
    ignored_tools = was_offered and not called
    if last.finish_reason == "length":
        capped = f"nothing was written before the reply hit its cap of {last.output_tokens:,} tokens"
        return "no-artifact", f"{capped}; {_NO_TOOLS}" if ignored_tools else capped
    if overflow := next((call.error for call in calls if call.error and is_overflow(call.error)), None):
        return diagnose_error(overflow)
    if LOST in in_last:
        return "tools", (
            f"nothing was written: the server kept back part of a reply of {last.output_tokens:,} tokens, "
            "most likely a tool call that the model wrote badly. Try a larger model, or another server."
        )
    if AS_TEXT in in_last:
        kind = kind_named(AS_TEXT)
        return "tools", f"nothing was written: the last reply was {kind.label}. {kind.next_step}"
    if ignored_tools:
        return "tools", f"nothing was written: {_NO_TOOLS}"
    return "no-artifact", f"nothing was written{words}"


def diagnose_error(error: str) -> Diagnosis:
    if is_overflow(error):
        return "context", f"the context was too small ({error}). {_MORE_CONTEXT}"
    if is_tools_refusal(error):
        return "tools", f"the model or server cannot call tools ({error}). Try aider, hart or raw."
    return "server", f"the server failed: {error}"


def _only_thought(reply: Reply) -> bool:
    reasoning, answer = thinking.split(reply)
    return bool(reasoning) and not answer.strip() and not reply.tool_calls
