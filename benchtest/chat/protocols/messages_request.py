"""A chat request as an Anthropic Messages request, for a server that speaks nothing else.

A part that has no equivalent, or the wrong shape, is passed on as it is, so that the server names it.
"""

from __future__ import annotations

import json
import re

from benchtest.chat.protocols.base import as_object, as_objects, as_parts, picked
from benchtest.chat.target import Json

DEFAULT_MAX_TOKENS = 4096  # the protocol has no default
MIN_THINKING_TOKENS = 1024  # the API's floor; the budget must also be below `max_tokens`

# llama-server reads chat_template_kwargs on this route too.
_SAME_KEYS = ("model", "stream", "temperature", "top_p", "top_k", "chat_template_kwargs")
_THINKING_SHARE = (("low", 0.25), ("high", 0.75))
TOOL_CHOICES = (("auto", "auto"), ("required", "any"), ("none", "none"))
_DATA_URL = re.compile(r"data:([^;,]+);base64,(.*)", re.DOTALL)


def to_request(request: Json) -> Json:
    body = picked(request, *_SAME_KEYS)
    body["max_tokens"] = (
        request.get("max_tokens") or request.get("max_completion_tokens") or DEFAULT_MAX_TOKENS
    )
    system, body["messages"] = _conversation(as_objects(request.get("messages")))
    if system:
        body["system"] = system
    if stop := request.get("stop"):
        body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    if tools := as_objects(request.get("tools")):
        body["tools"] = [_tool(_function(tool)) for tool in tools]
        body["tool_choice"] = _tool_choice(request)
    if isinstance(thinking := request.get("thinking"), dict):
        body["thinking"] = with_budget(thinking, request.get("reasoning_effort"), body["max_tokens"])
    return body


def _conversation(messages: list[Json]) -> tuple[str, list[Json]]:
    """The system text, and turns that alternate. The results of parallel tool calls share one turn."""
    system: list[str] = []
    turns: list[Json] = []
    for message in messages:
        role, blocks = message.get("role"), _blocks(message.get("content"))
        if role in ("system", "developer"):
            system += [str(block["text"]) for block in blocks if "text" in block]
            continue
        if role == "tool":
            result = {"type": "tool_result", "tool_use_id": _call_id(message.get("tool_call_id"))}
            role, blocks = "user", [{**result, "content": blocks} if blocks else result]
        blocks += [_tool_use(call) for call in as_objects(message.get("tool_calls"))]
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    return "\n\n".join(system), turns


def _blocks(content: object) -> list[Json]:
    blocks: list[Json] = []
    for part in as_parts(content):
        if part.get("type") == "image_url" and isinstance(image := part.get("image_url"), dict):
            blocks.append({"type": "image", "source": _image_source(str(image.get("url")))})
        elif part.get("type") != "text" or str(part.get("text") or "").strip():  # blank text is refused
            blocks.append(part)
    return blocks


def _image_source(url: str) -> Json:
    if inline := _DATA_URL.fullmatch(url):
        return {"type": "base64", "media_type": inline[1], "data": inline[2]}
    return {"type": "url", "url": url}


def _tool_use(call: Json) -> Json:
    function = _function(call)
    given = tool_input(function.get("arguments"))
    return {"type": "tool_use", "id": _call_id(call.get("id")), "name": function.get("name"), "input": given}


def tool_input(arguments: object) -> Json:
    """It must be an object, and a model should still see the broken call that it made."""
    try:
        parsed = json.loads(arguments) if isinstance(arguments, str) and arguments else arguments or {}
    except (ValueError, RecursionError):
        parsed = None
    return parsed if isinstance(parsed, dict) else {"invalid_arguments": arguments}


def _call_id(value: object) -> str:
    """Recorded sessions carry other servers' ids, which may hold characters that this API refuses."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", str(value))


def _tool(function: Json) -> Json:
    tool = {key: function[key] for key in ("name", "description") if function.get(key)}
    return {**tool, "input_schema": function.get("parameters") or {"type": "object", "properties": {}}}


def _tool_choice(request: Json) -> Json:
    wanted = request.get("tool_choice")
    choice: Json = {"type": next((theirs for ours, theirs in TOOL_CHOICES if ours == wanted), "auto")}
    if isinstance(wanted, dict):
        choice = {"type": "tool", "name": _function(wanted).get("name")}
    if request.get("parallel_tool_calls") is False and choice["type"] != "none":
        choice["disable_parallel_tool_use"] = True
    return choice


def with_budget(thinking: Json, level: object, max_tokens: object) -> Json:
    """The protocol has a budget where others have a level, so a level is a share of the output cap."""
    if thinking.get("type") != "enabled" or not isinstance(max_tokens, int):
        return thinking
    share = next((share for name, share in _THINKING_SHARE if name == level), 0.5)
    return {"budget_tokens": max(MIN_THINKING_TOKENS, int(max_tokens * share)), **thinking}


def _function(holder: Json) -> Json:
    return as_object(holder.get("function"))
