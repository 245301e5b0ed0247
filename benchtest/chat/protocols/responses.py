"""OpenAI Responses, as Codex speaks it."""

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
    texts_of,
    without,
)
from benchtest.chat.protocols.conversation import Conversation, function_tool, image_part
from benchtest.chat.protocols.responses_reply import ResponsesReader, ResponsesWriter, flat_name
from benchtest.chat.protocols.writer import Writer
from benchtest.chat.stream import Reader
from benchtest.chat.target import Json, ProtocolName

_RUN_BY_CLIENT = ("function", "custom", "namespace")


class Responses(WireProtocol):
    name: ProtocolName = "responses"
    title = "OpenAI Responses"
    path = "/responses"
    turns_key = "input"
    system_key: str | None = "instructions"
    limit_keys: tuple[str, ...] = ("max_output_tokens",)
    end_mark = b'"response":'

    def problem_with(self, request: object, is_translated: bool) -> str | None:
        if is_translated and is_continued(as_object(request)):
            return (
                "the request continues a stored response, and this server stores none. "
                'Have the client send the whole conversation, with "store": false'
            )
        is_text = isinstance(as_object(request).get("input"), str)
        return None if is_text else super().problem_with(request, is_translated)

    def to_chat(self, request: Json) -> Json:
        chat = {**picked(request, "model", "stream", "temperature", "top_p"), "messages": _messages(request)}
        if limit := request.get("max_output_tokens"):
            chat["max_tokens"] = limit
        match as_object(request.get("text")).get("format"):
            case {"type": "json_schema", **schema}:
                chat["response_format"] = {"type": "json_schema", "json_schema": schema}
            case {"type": "json_object"} as form:
                chat["response_format"] = form
        if tools := _callable(request):
            chat["tools"] = [_function(name, tool) for name, tool in tools.items()]
            chat |= picked(request, "parallel_tool_calls", "tool_choice")
            if choice := as_object(chat.get("tool_choice")):
                named = {"type": "function", "function": {"name": flat_name(choice)}}
                chat["tool_choice"] = named if "name" in choice else choice.get("mode", "auto")
        return chat

    def lost_in_chat(self, request: Json) -> list[str]:
        kinds = (tool.get("type") for tool in as_objects(request.get("tools")))
        return [str(kind) for kind in kinds if kind not in _RUN_BY_CLIENT]

    def with_thinking(self, request: Json, keys: Json, on: bool, level: str | None) -> Json:
        reasoning = without(as_object(request.get("reasoning")), "effort")
        if effort := keys.get("reasoning_effort"):
            reasoning["effort"] = effort
        rest = merged(without(request, "reasoning"), without(keys, "reasoning_effort"))
        return {**rest, "reasoning": reasoning} if reasoning else rest

    def thinking_asked(self, request: Json) -> tuple[bool, str | None] | None:
        effort = as_object(request.get("reasoning")).get("effort")
        return (effort != "none", effort if effort in ("low", "medium", "high") else None) if effort else None

    def salted(self, request: Json, mark: str) -> Json:
        if request.get("instructions"):
            return {**request, "instructions": marked(request["instructions"], mark)}
        if is_continued(request):  # the server holds the opening, which has had its mark
            return request
        first, *rest = _items(request)
        if first.get("role") not in ("system", "developer", "user"):
            return {**request, "instructions": mark}
        return {
            **request,
            "input": [{**first, "content": marked(first.get("content"), mark, "input_text")}, *rest],
        }

    def salted_tool(self, tool: Json, mark: str) -> Json:
        if tool.get("type") == "namespace" and (members := as_objects(tool.get("tools"))):
            return {**tool, "tools": [self.salted_tool(members[0], mark), *members[1:]]}
        return super().salted_tool(tool, mark) if tool.get("type") in _RUN_BY_CLIENT else tool

    def reader(self, request: Json) -> Reader | None:
        return ResponsesReader(request.get("max_output_tokens"))

    def writer(self, request: Json) -> Writer:
        return ResponsesWriter(request, _callable(request))


def is_continued(request: Json) -> bool:
    """The server holds the start of the conversation, and the request only the rest."""
    return bool(request.get("previous_response_id") or request.get("conversation"))


def _items(request: Json) -> list[Json]:
    given = request.get("input")
    return [{"role": "user", "content": given}] if isinstance(given, str) else as_objects(given)


def _messages(request: Json) -> list[Json]:
    talk = Conversation()
    talk.say("system", _parts(request.get("instructions") or None))
    for item in _items(request):
        kind = item.get("type")
        if kind == "function_call":
            talk.call(item.get("call_id"), flat_name(item), item.get("arguments"))
        elif kind == "custom_tool_call":
            arguments = json.dumps({"input": item.get("input")}, ensure_ascii=False)
            talk.call(item.get("call_id"), flat_name(item), arguments)
        elif kind in ("function_call_output", "custom_tool_call_output"):
            talk.answer(item.get("call_id"), _parts(item.get("output")))
        elif kind == "reasoning":
            talk.think("".join(texts_of(as_objects(item.get("content") or item.get("summary")))))
        else:
            talk.say(item.get("role"), _parts(item.get("content")))
    return talk.messages()


def _parts(content: object) -> list[Json]:
    return list(map(_part, as_parts(content)))


def _part(part: Json) -> Json:
    """One that has no equivalent is passed on, so that the server names it."""
    match part:
        case {"text": text} | {"refusal": text}:
            return {"type": "text", "text": text}
        case {"type": "input_image", "image_url": url}:
            return image_part(url)
    return part


def _callable(request: Json) -> dict[str, Json]:
    """The tools that the client runs itself, by their names in chat completions, which has no namespaces."""
    tools: list[Json] = []
    for tool in as_objects(request.get("tools")):
        members = ({**member, "namespace": tool.get("name")} for member in as_objects(tool.get("tools")))
        tools += members if tool.get("type") == "namespace" else [tool]
    return {flat_name(tool): tool for tool in tools if tool.get("type") in _RUN_BY_CLIENT}


def _function(name: str, tool: Json) -> Json:
    """A custom tool takes free text, which becomes the one argument of a function."""
    if tool["type"] != "custom":
        return function_tool(name, tool.get("description"), tool.get("parameters"))
    grammar = as_object(tool.get("format")).get("definition")
    text = {"type": "string", **({"description": f"Text in this grammar:\n{grammar}"} if grammar else {})}
    schema = {"type": "object", "properties": {"input": text}, "required": ["input"]}
    return function_tool(name, tool.get("description"), schema)
