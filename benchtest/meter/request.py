"""The changes that the meter makes to a request, so that every harness and server runs on equal terms."""

from __future__ import annotations

import json
from dataclasses import dataclass

from benchtest.chat.protocols.base import WireProtocol, merged, without
from benchtest.chat.protocols.route import CHAT
from benchtest.chat.target import Json, Quirks, Target
from benchtest.meter.server_timings import TimingKeys
from benchtest.meter.text import estimate_tokens, message_text
from benchtest.records.plan import Settings

# Leaves room for the chat template and for the estimate's error.
_PROMPT_MARGIN = 1.25


@dataclass(frozen=True)
class RequestPolicy:
    settings: Settings
    max_tokens: int
    ctx_tokens: int | None = None
    salt: str | None = None
    own_sampling: bool = False
    """The requests' sampling values stand, as a graded question's must."""
    timing_keys: tuple[TimingKeys, ...] = ()
    verbatim: bool = False
    """The requests are the user's real work, and none of the above applies to them."""


def adjust(
    request: Json, target: Target, policy: RequestPolicy, protocol: WireProtocol = CHAT
) -> tuple[Json, list[str]]:
    """The request to send, and each change in words. `request` is in `protocol`, and is left as it is."""
    quirks, settings = target.quirks, policy.settings
    limit_key = quirks.max_tokens_key if protocol is CHAT else protocol.limit_keys[0]
    sent = {**without(request, "stream_options", *protocol.limit_keys), "model": target.model}
    sampling = {"temperature": settings.temperature, "top_p": settings.top_p}
    sent.update({k: v for k, v in sampling.items() if not (policy.own_sampling and k in request)})
    sent[limit_key] = _output_limit(request, target, policy, protocol)

    sent["stream"] = bool(request.get("stream")) and quirks.streams
    if sent["stream"]:
        sent.update(_counting_keys(quirks, protocol))

    thinking = without(quirks.thinking(settings.thinking, settings.thinking_level), *quirks.unsupported)
    sent = protocol.with_thinking(sent, thinking, settings.thinking, settings.thinking_level)
    sent = without(merged(sent, quirks.extra_body), *quirks.unsupported)

    changes = _differences(request, sent, limit_key, policy.max_tokens)
    if policy.salt:
        changes += _add_salt(sent, policy.salt, protocol)
    return sent, changes


def verbatim(request: Json, target: Target, protocol: WireProtocol) -> tuple[Json, list[str]]:
    """As `adjust`, but with only what it takes to be served and counted. The model is asked the same."""
    quirks, sent = target.quirks, {**request, "model": target.model}
    if request.get("stream") and quirks.streams:
        sent = merged(sent, without(_counting_keys(quirks, protocol), *quirks.unsupported))
    elif request.get("stream"):
        sent = {**without(sent, "stream_options"), "stream": False}
    return sent, _differences(request, sent, "", 0)


def translated(request: Json, quirks: Quirks, protocol: WireProtocol) -> Json:
    """As a chat request, with the client's own cap and thinking in this server's keys."""
    chat = protocol.to_chat(request)
    if protocol is CHAT:
        return chat
    if "max_tokens" in chat:
        chat[quirks.max_tokens_key] = chat.pop("max_tokens")
    asked = protocol.thinking_asked(request)
    return without(merged(chat, quirks.thinking(*asked) if asked else {}), *quirks.unsupported)


def _counting_keys(quirks: Quirks, protocol: WireProtocol) -> Json:
    """The other protocols always give the usage."""
    return quirks.streaming() if protocol is CHAT else without(quirks.stream_body, "stream_options")


def _output_limit(request: Json, target: Target, policy: RequestPolicy, protocol: WireProtocol) -> int:
    asked = [
        request[key] for key in protocol.limit_keys if type(request.get(key)) is int and request[key] > 0
    ]
    limit: int = min([policy.max_tokens, *asked])
    if target.quirks.budget_includes_output and policy.ctx_tokens:
        prompt = prompt_text(protocol.to_chat(request))
        if len(prompt) + limit > policy.ctx_tokens:  # else it surely fits, and counting would only delay it
            room = policy.ctx_tokens - int(estimate_tokens(prompt) * _PROMPT_MARGIN)
            limit = min(limit, max(room, policy.ctx_tokens // 32))
    return limit


def prompt_text(request: Json) -> str:
    """Of a chat request, for a rough count. A picture's bytes are no text."""
    messages = [{**message, "content": message_text(message)} for message in request["messages"]]
    return json.dumps([messages, request.get("tools")], ensure_ascii=False)


def _differences(request: Json, sent: Json, limit_key: str, cap: int) -> list[str]:
    changes = [f"removed {key}" for key in request if key not in sent]
    for key, value in sent.items():
        if request.get(key) == value or (key == "stream" and not value and key not in request):
            continue
        if key == "model":  # its value may be a path in the user's home
            changes.append("set model to the server's id for it")
        elif key == limit_key and value != cap:
            changes.append(f"set {key} below the cap")
        elif key == "output_config":  # the rest of it is the client's own text
            changes.append("removed output_config.effort")
        else:
            changes.append(f"set {key} to {json.dumps(value)}")
    return changes


def _add_salt(request: Json, salt: str, protocol: WireProtocol) -> list[str]:
    """Open the prompt with text that no other cell has. The tools may come first, so both get it."""
    mark = f"[ref {salt}]\n"
    request.update(protocol.salted(request, mark))
    changes = [f"put {mark.strip()} before the first message"]
    tools = request["tools"] if isinstance(request.get("tools"), list) else []
    for at, tool in enumerate(tools):
        if isinstance(tool, dict) and (salted := protocol.salted_tool(tool, mark)) is not tool:
            request["tools"] = [*tools[:at], salted, *tools[at + 1 :]]
            return [*changes, f"put {mark.strip()} before the first tool's description"]
    return changes
