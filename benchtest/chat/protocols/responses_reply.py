"""A reply in OpenAI Responses: read from a server, or written for a client."""

from __future__ import annotations

import itertools
import json
import time
from collections.abc import Iterator

from benchtest.chat.protocols.base import as_object, as_objects, picked, texts_of
from benchtest.chat.protocols.completions import chat_chunk, openai_error
from benchtest.chat.protocols.lines import load_object
from benchtest.chat.protocols.writer import Block, Writer, named_event
from benchtest.chat.reply import Reply, Usage
from benchtest.chat.target import Json

_DEFAULT_NAMESPACE = "functions"
_CALLS = ("function_call", "custom_tool_call")
_REASONING_DELTAS = ("response.reasoning_text.delta", "response.reasoning_summary_text.delta")
_ENDINGS = ("response.completed", "response.incomplete", "response.failed")
_USAGE_NAMES = (
    ("prompt_tokens", "input_tokens"),
    ("completion_tokens", "output_tokens"),
    ("total_tokens", "total_tokens"),
    ("prompt_tokens_details", "input_tokens_details"),
    ("completion_tokens_details", "output_tokens_details"),
)
_CUT_REASONS = (("length", "max_output_tokens"), ("content_filter", "content_filter"))


def flat_name(tool_or_call: Json) -> str:
    name, namespace = tool_or_call.get("name") or "", tool_or_call.get("namespace")
    return f"{namespace}__{name}" if namespace and namespace != _DEFAULT_NAMESPACE else str(name)


class ResponsesReader:
    """Every event but the last may be missing, so what came in no delta is taken from its finished item."""

    def __init__(self, cap_tokens: object) -> None:
        self._cap_tokens = cap_tokens
        self._model: object = None
        self._heard: set[str] = set()
        """What has come in deltas: `message`, `reasoning`, and the ids of calls."""
        self._has_items = False
        self._reasoning_event: object = None
        """Some servers send a thought twice: as itself, and as its summary."""
        self._call_ids: dict[str, str] = {}
        """By the id of the item."""
        self._last_call_id = ""

    def __call__(self, event: Json) -> Iterator[Json | None]:
        kind, delta = event.get("type"), event.get("delta")
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self._heard.add("message")
            yield chat_chunk(self._model, content=delta)
        elif kind in _REASONING_DELTAS and self._reasoning_event in (None, kind):
            self._reasoning_event = kind
            self._heard.add("reasoning")
            yield chat_chunk(self._model, reasoning_content=delta)
        elif kind == "response.function_call_arguments.delta" and delta:
            yield self._arguments(self._call_ids.get(str(event.get("item_id")), self._last_call_id), delta)
        elif kind == "response.custom_tool_call_input.delta" and isinstance(delta, str):
            call_id = self._call_ids.get(str(event.get("item_id")), self._last_call_id)
            yield self._arguments(
                call_id, '{"input": "' * (call_id not in self._heard) + json.dumps(delta)[1:-1]
            )
        elif kind == "response.output_item.added":
            yield from self._call(as_object(event.get("item")))
        elif kind == "response.output_item.done":
            yield from self._item(as_object(event.get("item")))
        elif kind == "response.created":
            self._model = as_object(event.get("response")).get("model")
            yield chat_chunk(self._model)
        elif kind in _ENDINGS or isinstance(event.get("output"), list):
            response = as_object(event.get("response")) or event
            self._model = response.get("model") or self._model
            for item in [] if self._has_items else as_objects(response.get("output")):
                yield from self._item(item)
            usage = as_object(response.get("usage"))
            yield self._closing(response, kind)
            counts = {ours: usage[theirs] for ours, theirs in _USAGE_NAMES if theirs in usage}
            yield {"usage": counts, "timings": event.get("timings") or response.get("timings")}
            yield None
            return
        elif problem := event.get("error") or event.get("detail") or event.get("message"):
            yield {"error": problem}
        if "timings" in event:  # llama-server's running count
            yield {**chat_chunk(self._model), "timings": event["timings"]}

    def _item(self, item: Json) -> Iterator[Json]:
        kind, self._has_items = str(item.get("type")), True
        yield from self._call(item)
        if kind in _CALLS:
            call_id = _call_id(item)
            if call_id not in self._heard:
                is_custom = kind == "custom_tool_call"
                whole = json.dumps({"input": item.get("input")}) if is_custom else item.get("arguments")
                yield self._arguments(call_id, whole)
            elif kind == "custom_tool_call":
                yield self._arguments(call_id, '"}')
        elif kind in ("message", "reasoning") and kind not in self._heard:
            text = "".join(texts_of(as_objects(item.get("content") or item.get("summary"))))
            field = "content" if kind == "message" else "reasoning_content"
            yield chat_chunk(self._model, None, **{field: text})
        self._heard.discard(kind)

    def _call(self, item: Json) -> Iterator[Json]:
        if item.get("type") in _CALLS and (call_id := _call_id(item)) not in self._call_ids.values():
            self._call_ids[str(item.get("id") or call_id)] = self._last_call_id = call_id
            fragment = {"index": call_id, "id": call_id, "function": {"name": flat_name(item)}}
            yield chat_chunk(self._model, tool_calls=[fragment])

    def _arguments(self, call_id: str, text: object) -> Json:
        self._heard.add(call_id)
        return chat_chunk(self._model, tool_calls=[{"index": call_id, "function": {"arguments": text}}])

    def _closing(self, response: Json, kind: object) -> Json:
        if response.get("error") or kind == "response.failed":
            return {"error": response.get("error") or "the response failed"}
        cut = as_object(response.get("incomplete_details")).get("reason")
        reason = next((ours for ours, theirs in _CUT_REASONS if theirs == cut), None)
        match as_object(response.get("usage")).get("output_tokens"), self._cap_tokens:
            case int(tokens), int(cap) if tokens >= cap:  # some servers call that complete too
                reason = "length"
        return chat_chunk(self._model, reason or ("tool_calls" if self._call_ids else "stop"))


class ResponsesWriter(Writer):
    def __init__(self, request: Json, tools: dict[str, Json]) -> None:
        super().__init__(request)
        self._tools, self._numbers, self._created_at = tools, itertools.count(), int(time.time())

    def begin(self) -> bytes:
        return self._event("created", response=self._response("in_progress"))

    def error(self, status: int, message: str) -> tuple[int, Json]:
        return openai_error(status, message)

    def _opened(self, block: Block) -> bytes:
        added = self._event("output_item.added", output_index=block.index, item=self._item(block, None))
        if block.kind == "tool":
            return added
        return added + self._within("content_part.added", block, content_index=0, part=_part(block, ""))

    def _piece(self, block: Block, text: str) -> bytes:
        if block.kind == "content":
            return self._within("output_text.delta", block, content_index=0, delta=text, logprobs=[])
        if block.kind == "reasoning":
            return self._within("reasoning_text.delta", block, content_index=0, delta=text)
        if self._is_custom(block):  # its text is inside JSON that is not yet whole
            return self._within("custom_tool_call_input.delta", block, delta="")
        return self._within("function_call_arguments.delta", block, delta=text)

    def _closed(self, block: Block) -> bytes:
        text = block.text
        item = self._item(block, text)
        if self._is_custom(block):
            done = self._within("custom_tool_call_input.delta", block, delta=item["input"])
            done += self._within("custom_tool_call_input.done", block, input=item["input"])
        elif block.kind == "tool":
            done = self._within("function_call_arguments.done", block, **picked(item, "name", "arguments"))
        else:
            kind = "output_text.done" if block.kind == "content" else "reasoning_text.done"
            done = self._within(kind, block, content_index=0, text=text, logprobs=[])
            done += self._within("content_part.done", block, content_index=0, part=_part(block, text))
        return done + self._event("output_item.done", output_index=block.index, item=item)

    def _ended(self, reply: Reply) -> bytes:
        response = self._whole(reply)
        return self._event(response["status"], response=response)

    def _failed(self, message: str) -> bytes:
        error = {"code": openai_error(500, message)[1]["error"]["code"] or "server_error", "message": message}
        return self._event("failed", response={**self._response("failed"), "error": error})

    def _whole(self, reply: Reply) -> Json:
        cut = dict(_CUT_REASONS).get(reply.finish_reason or "")
        return {
            **self._response("incomplete" if cut else "completed"),
            "incomplete_details": {"reason": cut} if cut else None,
            "output": [self._item(block, block.text) for block in self._blocks],
            "usage": _usage(reply.usage),
        }

    def _response(self, status: str) -> Json:
        head = {"id": f"resp_{self._id}", "object": "response", "created_at": self._created_at}
        asked = {"tool_choice": "auto", "parallel_tool_calls": True}
        asked |= picked(self._request, *asked)
        return {**head, "status": status, "model": self._model, "output": [], "tools": [], **asked}

    def _item(self, block: Block, text: str | None) -> Json:
        """`text` is None for one that has only just begun."""
        item = {"id": self._item_id(block), "status": "in_progress" if text is None else "completed"}
        if block.kind != "tool":
            content = [] if text is None else [_part(block, text)]
            own: Json = (
                {"type": "message", "role": "assistant"} if block.kind == "content" else {"summary": []}
            )
            return {"type": "reasoning", **item, **own, "content": content}
        call = {**item, "call_id": block.call_id, "name": block.name}
        call |= picked(self._tools.get(block.name, {}), "name", "namespace")
        if not self._is_custom(block):
            return {"type": "function_call", **call, "arguments": "" if text is None else text or "{}"}
        given = load_object((text or "").encode(errors="replace")).get("input")
        return {"type": "custom_tool_call", **call, "input": given if isinstance(given, str) else text or ""}

    def _is_custom(self, block: Block) -> bool:
        return block.kind == "tool" and self._tools.get(block.name, {}).get("type") == "custom"

    def _item_id(self, block: Block) -> str:
        return f"item_{self._id}_{block.index}"

    def _within(self, kind: str, block: Block, **fields: object) -> bytes:
        return self._event(kind, item_id=self._item_id(block), output_index=block.index, **fields)

    def _event(self, kind: str, **fields: object) -> bytes:
        return named_event(f"response.{kind}", sequence_number=next(self._numbers), **fields)


def _call_id(item: Json) -> str:
    return str(item.get("call_id") or item.get("id"))


def _part(block: Block, text: str) -> Json:
    if block.kind == "reasoning":
        return {"type": "reasoning_text", "text": text}
    return {"type": "output_text", "text": text, "annotations": []}


def _usage(usage: Usage) -> Json | None:
    """The protocol has no way to say that the cached tokens are unknown."""
    if usage.output_tokens is None:
        return None
    return {
        "input_tokens": usage.prompt_tokens or 0,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens or 0, "cache_write_tokens": 0},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens or 0},
        "total_tokens": (usage.prompt_tokens or 0) + usage.output_tokens,
    }
