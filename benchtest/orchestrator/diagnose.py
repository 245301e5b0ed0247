"""Names the layer that failed. It goes by the traffic and the artifact, never by an exit status."""

from __future__ import annotations

import time
from collections.abc import Mapping
from types import MappingProxyType

from benchtest import units
from benchtest.chat import thinking
from benchtest.chat.reply import Reply, is_overflow, is_tools_refusal
from benchtest.chat.stream import HANDED_OFF
from benchtest.findings.tool_calls import AS_TEXT, LOST
from benchtest.frameworks.endpoint import KEY_STATUSES
from benchtest.harnesses.agent import LOG_NAME
from benchtest.orchestrator.session import KEPT_FAILING, TIMED_OUT, CellSession
from benchtest.records.findings import kind_named
from benchtest.records.run import Call, Cell, Failure
from benchtest.tasks.base import Delivery, Outcome

Diagnosis = tuple[Failure, str]

# A reply that ends on "length" this near the context's end was stopped by the context, not the cap.
_CONTEXT_SLACK_TOKENS = 16
_MORE_CONTEXT = "Raise the context size, or use a harness with a smaller prompt."
_NO_TOOLS = (
    "tools were offered and none was called, so it seems that the model or server cannot call tools. "
    "Try a model whose chat template has them, or aider or raw."
)
_LONGER = "Raise the time limit, or choose a smaller task or a faster model."
_AGENTS_LOG = "The agent's own log may say why."
_SERVERS_LOG = "See the server's log, and run the cell again."
# For the failures that a task names itself.
_NEXT_STEPS: Mapping[Failure, str] = MappingProxyType(
    {
        "server": _SERVERS_LOG,
        "context": "Raise the context size.",
        "tools": "Choose a model whose chat template has tools, or another server.",
        "thinking": "Raise the output cap, or turn thinking off.",
        "timeout": _LONGER,
        "no-request": "Give your client the base URL that is shown, and record again.",
    }
)
# A broken connection is noticed a moment before the process is known to be gone.
_DEATH_NOTICE_S = 0.3
# No model that is still writing pauses for so long.
_SILENCE_S = 60


def diagnose(cell: Cell, session: CellSession, outcome: Outcome) -> Diagnosis | None:
    """None for a sound cell. The text's first line has the cause and then the next step."""
    if (found := _diagnosis(cell, session, outcome)) is None:
        return None
    (failure, text), context = found, session.context
    logs = {
        _SERVERS_LOG: cell.recipe.server_log,
        _AGENTS_LOG: context.home.relative(context.cell_dir / LOG_NAME),
    }
    return failure, text + "".join(
        f"\nThe log is {path}" for step, path in logs.items() if path and step in text
    )


def _diagnosis(cell: Cell, session: CellSession, outcome: Outcome) -> Diagnosis | None:
    server, calls = session.server, cell.calls
    if any(call.error == HANDED_OFF for call in calls):
        return "setup", f"{HANDED_OFF}, and run the cell again."
    answered = [call for call in calls if call.finish_reason != "interrupted"]
    if answered and answered[-1].http_status in KEY_STATUSES:
        refusal = _one_line(answered[-1].error or "")
        return "setup", f"the server refused the key: {refusal}. Mend that, and run the cell again."
    if session.info.is_live and calls and not session.ended_by:  # the user has seen its failed calls
        return None
    gave_in = session.delivery and session.delivery.out_of_time and not session.delivery.artifact
    if session.ended_by == TIMED_OUT or gave_in:
        cap_s = session.context.settings.cell_timeout_s or 0
        return "timeout", f"timeout after {cap_s:g}s: {_why_late(calls, cap_s, _has_agent(session))}"
    if server.ours and calls and calls[-1].error and calls[-1].http_status in (None, 200):
        time.sleep(_DEATH_NOTICE_S)
    if (session.ended_by or any(call.error for call in calls)) and (death := server.died()):
        return "server", f"the server died: {death}"
    has_failed = outcome.failure or (session.delivery and not session.delivery.artifact)
    if has_failed and session.meter.refusal:
        refused = f"benchtest refused a request, which the server never saw: {session.meter.refusal}"
        return "setup", f"{_one_line(refused)}. Change the harness's settings, or choose another."
    if outcome.failure:
        next_step = _NEXT_STEPS.get(outcome.failure, "Mend that, and run the cell again.")
        return outcome.failure, f"{_one_line(outcome.error or outcome.failure)}. {next_step}"
    if session.delivery is None:
        return None
    gave_up = session.ended_by == KEPT_FAILING
    return diagnose_build(
        session.delivery, cell, session.meter.last_reply, session.context.ctx_tokens, gave_up
    )


def _has_agent(session: CellSession) -> bool:
    return session.info.uses_harness and session.harness[0].runs_commands


def _why_late(calls: tuple[Call, ...], cap_s: float, has_agent: bool) -> str:
    if not calls:
        return (
            f"the agent never sent a request. {_AGENTS_LOG}" if has_agent else f"nothing was asked. {_LONGER}"
        )
    last, long_s = calls[-1], min(_SILENCE_S, cap_s / 2)
    if has_agent and (idle_s := cap_s - max(call.start_s + call.duration_s for call in calls)) >= long_s:
        return f"the agent sent no request in the last {units.duration(idle_s)}. {_AGENTS_LOG}"
    if last.finish_reason == "interrupted" and (silent_s := _silent_s(last)) >= long_s:
        if last.output_tokens:
            event, innocent = "fell silent in the middle of a reply, for", ""
        else:
            event, innocent = "took the request, and sent no token in", "reading a long prompt"
        innocent = " or ".join(
            filter(None, (innocent, "holding back a tool call" * bool(last.tools_offered)))
        )
        patience = f" If it was only {innocent}, raise the time limit." * bool(innocent)
        return f"the server {event} {units.duration(silent_s)}. {_SERVERS_LOG}{patience}"
    tokens = sum(call.output_tokens for call in calls)
    done = f"{tokens:,} token{'s' * (tokens != 1)} in {len(calls):,} call{'s' * (len(calls) > 1)}"
    return f"the work was not finished, after {done}. {_LONGER}"


def _silent_s(call: Call) -> float:
    """From its last token to its end. 0 where the record does not show when that token came."""
    is_known = call.ttft_s is not None and (
        call.output_tokens == 1 or (call.decode_s and not call.untimed_tokens)
    )
    if call.output_tokens and not is_known:
        return 0
    return call.duration_s - (call.ttft_s or 0) - (call.decode_s or 0)


def _one_line(text: str) -> str:
    return " ".join(text.split()).rstrip(".")


def diagnose_build(
    delivery: Delivery, cell: Cell, last_reply: Reply | None, ctx_tokens: int | None, gave_up: bool
) -> Diagnosis | None:
    """None for a sound cell. `gave_up` says that benchtest ended it because its calls kept failing."""
    calls = cell.calls
    words = f" ({_one_line(delivery.last_words)})" if delivery.last_words else ""
    if delivery.halted:
        return "agent", f"{_one_line(delivery.halted)}. {_AGENTS_LOG}"
    if delivery.out_of_context and not (delivery.artifact or any(call.error for call in calls)):
        return "context", f"the agent found the context too small{words}. {_MORE_CONTEXT}"
    if not calls:
        return "no-request", f"the agent never sent a request{words}. {_AGENTS_LOG}"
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
        return (
            "no-artifact",
            f"{capped}; {_NO_TOOLS}" if ignored_tools else f"{capped}. Raise the output cap.",
        )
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
    return (
        "no-artifact",
        f"nothing was written{words}. Read the replies in the cell's calls, or try a larger model.",
    )


def diagnose_error(error: str) -> Diagnosis:
    error = _one_line(error)
    if is_overflow(error):
        return "context", f"the context was too small ({error}). {_MORE_CONTEXT}"
    if is_tools_refusal(error):
        return "tools", f"the model or server cannot call tools ({error}). Try aider, hart or raw."
    return "server", f"the server failed: {error}. {_SERVERS_LOG}"


def _only_thought(reply: Reply) -> bool:
    reasoning, answer = thinking.split(reply)
    return bool(reasoning) and not answer.strip() and not reply.tool_calls
