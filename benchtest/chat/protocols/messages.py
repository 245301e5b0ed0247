"""Anthropic Messages, as Claude Code speaks it."""

from __future__ import annotations

import json

from benchtest.chat.protocols.base import (
    WireProtocol,
    as_object,
    as_objects,
    as_parts,
    marked,
    merged,
    picked,
    without,
)
from benchtest.chat.protocols.conversation import Conversation, function_tool, image_part
from benchtest.chat.protocols.messages_reply import MessagesReader, MessagesWriter
from benchtest.chat.protocols.messages_request import TOOL_CHOICES, with_budget
from benchtest.chat.protocols.writer import Writer
from benchtest.chat.stream import Reader
from benchtest.chat.target import Json, ProtocolName

_NOT_CONTENT = ("thinking", "redacted_thinking", "tool_use", "tool_result")


class Messages(WireProtocol):
    name: ProtocolName = "messages"
    title = "Anthropic Messages"
    path = "/messages"
    system_key: str | None = "system"
    limit_keys: tuple[str, ...] = ("max_tokens",)
    end_mark = b"message_stop"

    def to_chat(self, request: Json) -> Json:
        chat = picked(request, "model", "stream", "max_tokens", "temperature", "top_p", "top_k")
        chat["messages"] = _messages(request)
        if stop := request.get("stop_sequences"):
            chat["stop"] = stop
        if schema := as_object(as_object(request.get("output_config")).get("format")).get("schema"):
            chat["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "reply", "schema": schema},
            }
        if tools := [tool for tool in as_objects(request.get("tools")) if "input_schema" in tool]:
            chat["tools"] = [
                function_tool(t.get("name"), t.get("description"), t["input_schema"]) for t in tools
            ]
            chat |= _tool_choice(as_object(request.get("tool_choice")))
        return chat

    def lost_in_chat(self, request: Json) -> list[str]:
        return [
            str(tool.get("name")) for tool in as_objects(request.get("tools")) if "input_schema" not in tool
        ]

    def with_thinking(self, request: Json, keys: Json, on: bool, level: str | None) -> Json:
        thinking = with_budget({"type": "enabled" if on else "disabled"}, level, request.get("max_tokens"))
        if on and not level and as_object(request.get("thinking")).get("type") == "adaptive":
            thinking = request["thinking"]  # it has no budget, as a chat request has none
        rest = without(request, "output_config")
        if config := without(as_object(request.get("output_config")), "effort"):
            rest["output_config"] = config
        return {**merged(rest, without(keys, "reasoning_effort")), "thinking": thinking}

    def thinking_asked(self, request: Json) -> tuple[bool, str | None] | None:
        kind = as_object(request.get("thinking")).get("type")
        return (kind != "disabled", None) if kind else None

    def salted(self, request: Json, mark: str) -> Json:
        if request.get("system"):
            return {**request, "system": marked(request["system"], mark)}
        first, *rest = request["messages"]
        return {**request, "messages": [{**first, "content": marked(first.get("content"), mark)}, *rest]}

    def salted_tool(self, tool: Json, mark: str) -> Json:
        return super().salted_tool(tool, mark) if "input_schema" in tool else tool

    def reader(self, request: Json) -> Reader | None:
        return MessagesReader()

    def writer(self, request: Json) -> Writer:
        return MessagesWriter(request)


def _messages(request: Json) -> list[Json]:
    talk = Conversation()
    talk.say("system", _parts(request.get("system")))
    for message in as_objects(request.get("messages")):
        blocks = as_parts(message.get("content"))
        for block in blocks:
            if block.get("type") == "tool_result":
                talk.answer(block.get("tool_use_id"), _parts(block.get("content")))
            elif block.get("type") == "tool_use":
                arguments = json.dumps(block.get("input") or {}, ensure_ascii=False)
                talk.call(block.get("id"), block.get("name"), arguments)
            elif block.get("type") == "thinking":
                talk.think(str(block.get("thinking") or ""))
        talk.say(message.get("role"), _parts(blocks))
    return talk.messages()


def _parts(content: object) -> list[Json]:
    return [_part(block) for block in as_parts(content) if block.get("type") not in _NOT_CONTENT]


def _part(block: Json) -> Json:
    """One that has no equivalent is passed on, so that the server names it."""
    match block:
        case (
            {"type": "text", "text": text}
            | {"type": "document", "source": {"type": "text", "data": text}}
            | {"type": "tool_reference", "tool_name": text}
        ):
            return {"type": "text", "text": text}
        case {"type": "image", "source": {"media_type": media_type, "data": data}}:
            return image_part(f"data:{media_type};base64,{data}")
        case {"type": "image", "source": {"url": url}}:
            return image_part(url)
    return without(block, "cache_control")


def _tool_choice(choice: Json) -> Json:
    wanted: object = next((ours for ours, theirs in TOOL_CHOICES if theirs == choice.get("type")), None)
    if choice.get("type") == "tool":
        wanted = {"type": "function", "function": {"name": choice.get("name")}}
    keys: Json = {"tool_choice": wanted} if wanted else {}
    return {**keys, "parallel_tool_calls": False} if choice.get("disable_parallel_tool_use") else keys
