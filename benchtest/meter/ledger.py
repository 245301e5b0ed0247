"""Turns each finished exchange into a Call, judging it against the cell's earlier ones."""

from __future__ import annotations

import collections
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace

from benchtest.chat import thinking
from benchtest.chat.reply import Reply
from benchtest.chat.target import Json, ProtocolName, Quirks
from benchtest.meter.arrivals import Arrivals
from benchtest.meter.request import RequestPolicy
from benchtest.meter.review import Entry, reviewed
from benchtest.meter.server_timings import server_timings, with_own_tokens
from benchtest.meter.spans import find_span
from benchtest.meter.text import common_chars, estimate_tokens, is_looping, message_text
from benchtest.meter.timing import with_timings
from benchtest.records.run import Call

# A chat template's own preamble comes before the salt, and may rightly be cached.
TEMPLATE_PREAMBLE_TOKENS = 128
# Conversations whose openings a server may still hold.
REMEMBERED_PROMPTS = 8
# Tokenizers give at least one token a word, so a count well below the words means that text was dropped.
CUT_TOKENS_PER_WORD = 0.75
CUT_MIN_TOKENS = 128
# A server that cuts a prompt to fit leaves it at the context size, less at most a few special tokens.
CUT_SLACK_TOKENS = 4


@dataclass(frozen=True)
class Observed:
    """One exchange, as the proxy saw it."""

    index: int
    label: str
    cold: bool
    """No earlier prompt opened like this one."""
    request: Json
    """As the client sent it, in the form of chat completions."""
    reply: Reply
    arrivals: Arrivals
    streamed: bool
    interrupted: bool
    """Ended by the cap, by Stop or by the client, which is no fault of the server's."""
    start_s: float
    duration_s: float
    protocol: ProtocolName = "chat"
    translated: bool = False


class Ledger:
    def __init__(self, policy: RequestPolicy, quirks: Quirks) -> None:
        self._ctx_tokens, self._timing_keys = policy.ctx_tokens, policy.timing_keys
        self._salted, self._quirks = policy.salt is not None, quirks
        self._thinking = policy.settings.thinking
        self._entries: list[Entry] = []
        self._prompts: collections.deque[tuple[str, str]] = collections.deque(maxlen=REMEMBERED_PROMPTS)
        self._last_messages: list[Json] = []
        self._last_prompt_tokens = 0

    def calls(self, latest: int = 0) -> tuple[Call, ...]:
        """All of them, unless `latest` says how many."""
        return reviewed(self._entries[-latest:])

    def enter(self, seen: Observed) -> Call:
        """The call as it looks by itself."""
        reply, usage = seen.reply, seen.reply.usage
        texts = [message_text(message) for message in seen.request.get("messages", ())]
        tools = seen.request.get("tools")
        tools_text = json.dumps(tools, separators=(",", ":"), ensure_ascii=False) if tools else ""
        written = reply.reasoning + reply.content + "".join(c.name + c.arguments for c in reply.tool_calls)
        estimated = bool(written) and not usage.output_tokens
        prompt_tokens = usage.prompt_tokens
        if estimated and prompt_tokens is None:
            prompt_tokens = sum(map(estimate_tokens, [*texts, tools_text]))

        cached = usage.cached_tokens
        repeated_share = self._repeated_share(seen.request, texts, tools_text)
        is_first = self._salted and seen.index == 0
        flags = {
            "estimated": estimated,
            "not-streamed": bool(written) and not seen.streamed,
            "looping": is_looping(written),
            "prompt-cut": self._was_cut(seen, texts),
            "cache-leak": (seen.cold or is_first)
            and (cached or 0) > max(TEMPLATE_PREAMBLE_TOKENS, (prompt_tokens or 0) / 2),
        }
        call = Call(
            index=seen.index,
            start_s=round(seen.start_s, 6),
            duration_s=round(seen.duration_s, 6),
            label=seen.label,
            http_status=reply.http_status,
            error=None if seen.interrupted else reply.error,
            finish_reason="interrupted" if seen.interrupted else reply.finish_reason,
            prompt_tokens=prompt_tokens,
            cached_tokens=cached,
            new_tokens=prompt_tokens
            and (prompt_tokens - cached if cached else round(prompt_tokens * (1 - repeated_share))),
            output_tokens=estimate_tokens(written) if estimated else usage.output_tokens or 0,
            reasoning_tokens=usage.reasoning_tokens,
            tokens_estimated=estimated,
            tools_offered=len(tools) if isinstance(tools, list) else 0,
            tool_calls=len(reply.tool_calls),
            request_chars=sum(map(len, texts)) + len(tools_text),
            server=server_timings(reply.extras, self._timing_keys),
            flags=tuple(slug for slug, raised in flags.items() if raised),
            protocol=seen.protocol,
            translated=seen.translated,
        )
        call, span, arrivals = with_own_tokens(call), None, seen.arrivals
        if seen.streamed and not call.error:
            span = find_span(call, arrivals, _unsent_reasoning(call, reply))
            if span and self._thinking and call.reasoning_tokens is None and not _shows_reasoning(reply):
                span = replace(span, hides=span.hides or span.presumed)  # it was asked to think, and may have
            call = with_timings(call, arrivals, span)
        cache = self._cache_use(seen, repeated_share)
        self._entries.append(Entry(call, span, arrivals.opened_s, arrivals.finished_s, *cache))
        return call

    def _repeated_share(self, request: Json, texts: list[str], tools_text: str) -> float:
        """How much of the prompt an earlier one of this cell opened with, wherever the tools go."""
        messages = request.get("messages", ())
        talk = "".join(
            f"{text}{m.get('tool_calls') or ''}\n" for text, m in zip(texts, messages, strict=True)
        )
        repeated = (common_chars(a, tools_text) + common_chars(b, talk) for a, b in self._prompts)
        share = max(repeated, default=0) / max(1, len(tools_text) + len(talk))
        for earlier in [(a, b) for a, b in self._prompts if a == tools_text and talk.startswith(b)]:
            self._prompts.remove(earlier)
        self._prompts.append((tools_text, talk))
        return share

    def _cache_use(self, seen: Observed, repeated_share: float) -> tuple[float, int]:
        """An Entry's `seen_share` and `kept_tokens`."""
        usage, kept = seen.reply.usage, self._quirks.kept_tokens
        share = 0 if seen.cold else repeated_share
        if usage.cached_tokens is not None or not usage.prompt_tokens:
            return share, 0
        if not (seen.cold or self._salted):  # another cell may have sent the same
            return 1, 0
        # The template's preamble has been cached since the warm-up, unless a system message replaces it.
        has_system = any(m.get("role") in ("system", "developer") for m in seen.request["messages"][:1])
        preamble = 0 if has_system or seen.request.get("tools") else self._quirks.preamble_tokens
        if kept:
            return share, max(kept, preamble)
        return share + preamble / usage.prompt_tokens, 0  # this server may have no cache

    def _was_cut(self, seen: Observed, texts: list[str]) -> bool:
        read = seen.reply.usage.prompt_tokens
        if read is None or read < CUT_MIN_TOKENS:
            return False
        messages, earlier, earlier_read = (
            seen.request["messages"],
            self._last_messages,
            self._last_prompt_tokens,
        )
        self._last_messages, self._last_prompt_tokens = messages, read
        # Many templates drop the reasoning of earlier turns. Finding it is slow, and so comes second.
        if _is_too_few(read, texts) and _is_too_few(read, map(thinking.after_reasoning, texts)):
            return True
        if self._ctx_tokens is None:
            return False
        if 0 <= self._ctx_tokens - read <= CUT_SLACK_TOKENS:
            return True
        # Ollama drops old messages to make room: the conversation grows, and its count does not. A
        # template that drops earlier reasoning does the same, so such conversations prove nothing.
        if not earlier or messages[: len(earlier)] != earlier:
            return False
        added = estimate_tokens(json.dumps(messages[len(earlier) :], ensure_ascii=False))
        stands_still = earlier_read + added > self._ctx_tokens and read - earlier_read < added / 4
        return stands_still and not any(map(_has_reasoning, messages))


def _is_too_few(tokens: int, texts: Iterable[str]) -> bool:
    return tokens + CUT_MIN_TOKENS < CUT_TOKENS_PER_WORD * sum(len(text.split()) for text in texts)


def _unsent_reasoning(call: Call, reply: Reply) -> int:
    """Looking for reasoning in the text is slow, and so comes last."""
    counted = 0 if call.tokens_estimated else call.reasoning_tokens or 0
    return 0 if not counted or _shows_reasoning(reply) else counted


def _shows_reasoning(reply: Reply) -> bool:
    return bool(reply.reasoning or thinking.split(reply)[0])


def _has_reasoning(message: Json) -> bool:
    text = message_text(message)
    return (
        bool(message.get("reasoning_content") or message.get("reasoning"))
        or thinking.after_reasoning(text) != text
    )
