"""A reply in Anthropic Messages: read from a server, or written for a client."""

from __future__ import annotations

import json
from collections.abc import Iterator

from benchtest.chat.protocols.base import as_object, as_objects
from benchtest.chat.protocols.completions import chat_chunk, chat_usage
from benchtest.chat.protocols.messages_request import tool_input
from benchtest.chat.protocols.writer import Block, Writer, named_event
from benchtest.chat.reply import Reply, Usage, is_overflow
from benchtest.chat.target import Json

_FINISH_REASONS = (
    ("max_tokens", "length"),
    ("model_context_window_exceeded", "length"),
    ("tool_use", "tool_calls"),
    ("refusal", "content_filter"),
)
_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
_ERROR_TYPES = (
    (401, "authentication_error"),
    (403, "permission_error"),
    (404, "not_found_error"),
    (413, "request_too_large"),
    (429, "rate_limit_error"),
    (529, "overloaded_error"),
)
_TOO_LONG = "prompt is too long"  # the words by which Claude Code knows to compact


class MessagesReader:
    def __init__(self) -> None:
        self._model: object = None
        self._counts: dict[str, int] = {}
        self._unsent_inputs: dict[str, Json | None] = {}
        """By block. A call with no arguments gets no fragments, and some servers send the input whole."""

    def __call__(self, event: Json) -> Iterator[Json | None]:
        kind, index = event.get("type"), str(event.get("index"))
        if kind in ("content_block_delta", "content_block_start"):
            yield self._part(index, as_object(event.get("delta") or event.get("content_block")))
        elif kind == "content_block_stop":
            yield from self._close(index)
        elif kind == "message_start":
            self._begin(as_object(event.get("message")))
            self._counts.pop("output_tokens", None)  # only a placeholder so far
            yield chat_chunk(self._model)
        elif kind == "message_delta":
            self._count(event)
            reason = as_object(event.get("delta")).get("stop_reason")
            yield from self._closing(_finish_reason(reason) if reason else None)
        elif kind == "message_stop":
            yield None
        elif isinstance(event.get("content"), list):
            self._begin(event)
            for number, block in enumerate(as_objects(event["content"])):
                yield self._part(str(number), block)
                yield from self._close(str(number))
            yield from self._closing(_finish_reason(event.get("stop_reason")))
        elif problem := event.get("error") or event.get("detail") or event.get("message"):
            yield {"error": problem}  # llama-server sends the error object bare

    def _part(self, index: str, part: Json) -> Json:
        if part.get("type") == "tool_use":
            self._unsent_inputs[index] = as_object(part.get("input"))
            return self._call(index, id=part.get("id"), function={"name": part.get("name")})
        if (arguments := part.get("partial_json")) and index in self._unsent_inputs:
            self._unsent_inputs[index] = None
            return self._call(index, function={"arguments": arguments})
        return chat_chunk(self._model, content=part.get("text"), reasoning_content=part.get("thinking"))

    def _close(self, index: str) -> Iterator[Json]:
        if (whole := self._unsent_inputs.pop(index, None)) is not None:
            yield self._call(index, function={"arguments": json.dumps(whole)})

    def _call(self, index: str, **fragment: object) -> Json:
        return chat_chunk(self._model, tool_calls=[{"index": index, **fragment}])

    def _begin(self, message: Json) -> None:
        self._model = message.get("model")
        self._count(message)

    def _count(self, holder: Json) -> None:
        """Counts are running totals, so a later one replaces an earlier."""
        usage = as_object(holder.get("usage"))
        self._counts.update({key: usage[key] for key in _COUNTS if type(usage.get(key)) is int})

    def _closing(self, finish_reason: str | None) -> Iterator[Json]:
        """`input_tokens` leaves out what the cache read and wrote; `prompt_tokens` holds all three."""
        output, cached = self._counts.get("output_tokens"), self._counts.get("cache_read_input_tokens")
        usage = Usage(sum(self._counts.values()) - (output or 0), cached, output)
        yield chat_chunk(self._model, finish_reason)
        yield {"usage": chat_usage(usage)}  # apart, or it would pass for a running count


class MessagesWriter(Writer):
    def begin(self) -> bytes:
        return named_event("message_start", message=self._message([], None, Usage()))

    def keep_alive(self) -> bytes:
        return named_event("ping")

    def error(self, status: int, message: str) -> tuple[int, Json]:
        if is_overflow(message):
            status, message = 400, message if message.startswith(_TOO_LONG) else f"{_TOO_LONG}: {message}"
        usual = "invalid_request_error" if status < 500 else "api_error"
        kind = dict(_ERROR_TYPES).get(status, usual)
        return status, {"type": "error", "error": {"type": kind, "message": message}}

    def _opened(self, block: Block) -> bytes:
        return named_event("content_block_start", index=block.index, content_block=_content(block, ""))

    def _piece(self, block: Block, text: str) -> bytes:
        if block.kind == "tool":
            delta = {"type": "input_json_delta", "partial_json": text}
        elif block.kind == "reasoning":
            delta = {"type": "thinking_delta", "thinking": text}
        else:
            delta = {"type": "text_delta", "text": text}
        return named_event("content_block_delta", index=block.index, delta=delta)

    def _closed(self, block: Block) -> bytes:
        return named_event("content_block_stop", index=block.index)

    def _ended(self, reply: Reply) -> bytes:
        delta = {"stop_reason": _stop_reason(reply), "stop_sequence": None}
        return named_event("message_delta", delta=delta, usage=_usage(reply.usage)) + named_event(
            "message_stop"
        )

    def _failed(self, message: str) -> bytes:
        return named_event("error", error=self.error(500, message)[1]["error"])

    def _whole(self, reply: Reply) -> Json:
        content = [_content(block, block.text) for block in self._blocks]
        return self._message(content, _stop_reason(reply), reply.usage)

    def _message(self, content: list[Json], stop_reason: str | None, usage: Usage) -> Json:
        head = {"id": f"msg_{self._id}", "type": "message", "role": "assistant", "model": self._model}
        return {
            **head,
            "content": content,
            "stop_reason": stop_reason,
            "stop_sequence": None,
            "usage": _usage(usage),
        }


def _content(block: Block, text: str) -> Json:
    if block.kind == "tool":
        return {"type": "tool_use", "id": block.call_id, "name": block.name, "input": tool_input(text)}
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": text, "signature": ""}
    return {"type": "text", "text": text}


def _usage(usage: Usage) -> Json:
    read = (usage.prompt_tokens or 0) - (usage.cached_tokens or 0)
    cached = {} if usage.cached_tokens is None else {"cache_read_input_tokens": usage.cached_tokens}
    return {"input_tokens": max(0, read), **cached, "output_tokens": usage.output_tokens or 0}


def _finish_reason(stop_reason: object) -> str:
    return next((ours for theirs, ours in _FINISH_REASONS if theirs == stop_reason), "stop")


def _stop_reason(reply: Reply) -> str:
    """Some servers say "stop" after a call, and an agent would then not run it."""
    if reply.finish_reason in ("length", "content_filter"):
        return next(theirs for theirs, ours in _FINISH_REASONS if ours == reply.finish_reason)
    return "tool_use" if reply.tool_calls else "end_turn"
