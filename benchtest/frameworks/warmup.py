"""The first completions: they prove that a server works, and find the requests that it accepts."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from typing import Any

from benchtest.cancel import Cancel
from benchtest.chat.client import send
from benchtest.chat.protocols.base import WireProtocol
from benchtest.chat.protocols.messages_request import MIN_THINKING_TOKENS
from benchtest.chat.protocols.route import CHAT, PROTOCOLS
from benchtest.chat.reply import Reply
from benchtest.chat.target import Json, Target
from benchtest.chat.thinking import split
from benchtest.meter.request import RequestPolicy, adjust
from benchtest.records.plan import Settings

WARMUP_TOKENS = 8
# Long enough to take the batched prefill path, whose kernels are compiled on first use.
WARMUP_PROMPT = (
    "This message only warms the server up before a measurement, and nobody will read the answer. "
    "Please count from one to five in words, with a comma between one number and the next."
)
# Its own tokens, and the fewest with which a template closes a turn and opens the next.
_WARMUP_PROMPT_TOKENS = 37 + 5
# Fewer are role markers, and the error of that count.
_MIN_PREAMBLE_TOKENS = 16
_MAX_PREAMBLE_TOKENS = 128
_MIN_RESPONSES_TOKENS = 16  # the smallest cap that OpenAI takes on that route
NOT_STREAMED = (
    "The server does not stream, so replies are asked for whole: TTFT, TGS and PP cannot be measured, "
    "and wall time, TPS and token counts can."
)

_REFUSED = (400, 405, 406, 415, 422, 501)
_PASSING = (408, 425, 429, 502, 503, 504, 529)


@dataclass(frozen=True)
class WarmupReply:
    reply: Reply
    duration_s: float

    @property
    def refused(self) -> bool:
        """The server objects to the form of the request."""
        error = self.reply.error
        if error is None or self.reply.http_status in (None, *_PASSING):
            return False
        return self.reply.http_status in _REFUSED or "stream" in error.lower()

    @property
    def may_pass(self) -> bool:
        return self.reply.http_status in (None, *_PASSING)


@dataclass(frozen=True)
class Terms:
    """The outcome of `negotiate`."""

    answer: WarmupReply
    """Of the last request that worked, or else of the first that did not."""
    target: Target
    notes: tuple[str, ...] = ()


def ask(target: Target, request: Json, cancel: Cancel, protocol: WireProtocol = CHAT) -> WarmupReply:
    """One request outside any cell."""
    began = time.monotonic()
    reply = send(target, request, cancel=cancel, headers={"X-Benchtest-Warmup": "1"}, protocol=protocol)
    return WarmupReply(reply, time.monotonic() - began)


def request_for(target: Target, prompt: str, max_tokens: int, thinking: bool = False) -> Json:
    """With every key that the meter would send this target."""
    quirks = target.quirks
    if thinking and quirks.protocol == "anthropic":
        max_tokens += MIN_THINKING_TOKENS
    request = {
        "messages": [{"role": "user", "content": prompt}],
        quirks.max_tokens_key: max_tokens,
        "stream": quirks.streams,
        **(quirks.streaming() if quirks.streams else {}),
        **quirks.thinking(thinking, "low"),
        **quirks.extra_body,
        **({"tools": []} if quirks.has_ollama_route else {}),
        # Last, so that where a server takes thinking or a temperature but not both, thinking stays.
        **{"temperature": 0.7, "top_p": 0.95, "seed": 1},
    }
    return {key: value for key, value in request.items() if key not in quirks.unsupported}


def negotiate(target: Target, cancel: Cancel, thinking: bool, max_tokens: int = WARMUP_TOKENS) -> Terms:
    """Send a full request. If it is refused, find a bare one that works, and put the keys back one by one.

    Trying needs no knowledge of how each service words a refusal, and takes a dozen tiny requests at most.
    """
    prompt = WARMUP_PROMPT if max_tokens > 1 else "Hi"

    def attempt(candidate: Target) -> WarmupReply:
        return ask(candidate, request_for(candidate, prompt, max_tokens, thinking), cancel)

    first = attempt(target)
    if target.quirks.has_ollama_route and first.reply.error and not first.may_pass:
        target = _with(target, has_ollama_route=False)  # as behind a proxy that passes only /v1
        first = attempt(target)
    if not first.refused:
        return _terms(first, target, target, thinking)
    for bare in _bare_forms(target, thinking):
        if not (answer := attempt(bare)).refused:
            break
    if answer.reply.error:
        return Terms(first if answer.refused else answer, target)
    for key in bare.quirks.unsupported[len(target.quirks.unsupported) :]:
        fuller = _with(bare, unsupported=tuple(other for other in bare.quirks.unsupported if other != key))
        tried = attempt(fuller)
        if not tried.reply.error:
            bare, answer = fuller, tried
        elif not tried.refused:
            return Terms(tried, target)
    return _terms(answer, bare, target, thinking)


def prove_protocols(target: Target, settings: Settings, cancel: Cancel) -> Target:
    """Tries each protocol that the server may speak, with the keys that the meter would send.

    An older version may lack the route, or refuse a setting on it. Either way the meter then translates.
    """
    quirks, policy = target.quirks, RequestPolicy(settings, _MIN_RESPONSES_TOKENS)

    def is_spoken(protocol: WireProtocol) -> bool:
        request = {protocol.turns_key: [{"role": "user", "content": "Hi"}], "stream": True}
        reply = ask(target, adjust(request, target, policy, protocol)[0], cancel, protocol).reply
        return reply.streamed and reply.finish_reason is not None and not reply.error

    tried = quirks.may_speak if quirks.streams and quirks.protocol == "openai" else ()
    return _with(
        target, may_speak=(), also_speaks=tuple(name for name in tried if is_spoken(PROTOCOLS[name]))
    )


def restore_preamble(target: Target, cancel: Cancel) -> None:
    """Before a cell, on a server that caches without saying so: the meter takes the preamble as cached, and
    the last cell's system message may have replaced it.
    """
    if 0 < target.quirks.kept_tokens < target.quirks.preamble_tokens:
        ask(target, request_for(target, "Hi", 1), cancel)


def _bare_forms(target: Target, thinking: bool) -> list[Target]:
    quirks = target.quirks
    needed = ("messages", "stream", quirks.max_tokens_key)
    optional = [key for key in request_for(target, "", 1, thinking) if key not in needed]
    limit_keys = ("max_tokens", "max_completion_tokens") if quirks.protocol == "openai" else ("max_tokens",)
    return [
        _with(target, streams=streams, max_tokens_key=key, unsupported=(*quirks.unsupported, *optional))
        for streams in (True, False)
        for key in limit_keys
    ]


def _terms(answer: WarmupReply, agreed: Target, wanted: Target, thinking: bool) -> Terms:
    notes = []
    if dropped := [key for key in agreed.quirks.unsupported if key not in wanted.quirks.unsupported]:
        notes.append(
            f"The server refuses {', '.join(dropped)}, so requests go without and its defaults apply."
        )
    if thinking:  # a continued message lacks its think block, so a server may file the rest as reasoning
        agreed = _with(agreed, continue_body=None)
    elif split(answer.reply)[0]:
        notes.append("The model thinks although thinking is off: it, or its server, ignores the switch.")
    if not answer.reply.error and not answer.reply.streamed and wanted.quirks.streams:
        agreed = _with(agreed, streams=False)
        notes.append(NOT_STREAMED)
    preamble = (answer.reply.usage.prompt_tokens or 0) - _WARMUP_PROMPT_TOKENS
    if _MIN_PREAMBLE_TOKENS <= preamble <= _MAX_PREAMBLE_TOKENS:
        agreed = _with(agreed, preamble_tokens=preamble)
    return Terms(answer, agreed, tuple(notes))


def _with(target: Target, **changes: Any) -> Target:
    return replace(target, quirks=replace(target.quirks, **changes))
