"""OpenAI chat completions."""

from __future__ import annotations

from benchtest.chat.protocols.base import WireProtocol, as_object, marked, merged, without
from benchtest.chat.protocols.lines import sse
from benchtest.chat.protocols.writer import Block, Writer
from benchtest.chat.reply import Reply, Usage, is_overflow
from benchtest.chat.stream import Reader
from benchtest.chat.target import Json, ProtocolName


class Completions(WireProtocol):
    name: ProtocolName = "chat"
    title = "chat completions"
    path = "/chat/completions"
    limit_keys: tuple[str, ...] = ("max_tokens", "max_completion_tokens")
    end_mark = b"data: [DONE]"

    def to_chat(self, request: Json) -> Json:
        return request

    def with_thinking(self, request: Json, keys: Json, on: bool, level: str | None) -> Json:
        return merged(without(request, "reasoning_effort"), keys)

    def salted(self, request: Json, mark: str) -> Json:
        first, *rest = request["messages"]
        return {**request, "messages": [{**first, "content": marked(first.get("content"), mark)}, *rest]}

    def salted_tool(self, tool: Json, mark: str) -> Json:
        function = as_object(tool.get("function"))
        return {**tool, "function": super().salted_tool(function, mark)} if function else tool

    def reader(self, request: Json) -> Reader | None:
        return None

    def writer(self, request: Json) -> Writer:
        return _Writer(request)


class _Writer(Writer):
    def begin(self) -> bytes:
        return self._chunk({"role": "assistant"})

    def error(self, status: int, message: str) -> tuple[int, Json]:
        return openai_error(status, message)

    def _opened(self, block: Block) -> bytes:
        if block.kind != "tool":
            return b""
        return self._chunk({"tool_calls": [{"index": block.call_number, **_call(block, "")}]})

    def _piece(self, block: Block, text: str) -> bytes:
        if block.kind == "tool":
            return self._chunk(
                {"tool_calls": [{"index": block.call_number, "function": {"arguments": text}}]}
            )
        return self._chunk({"content" if block.kind == "content" else "reasoning_content": text})

    def _closed(self, block: Block) -> bytes:
        return b""

    def _ended(self, reply: Reply) -> bytes:
        counts = sse({**self._head(".chunk"), "choices": [], "usage": chat_usage(reply.usage)})
        return self._chunk({}, reply.finish_reason or "stop") + counts + b"data: [DONE]\n\n"

    def _failed(self, message: str) -> bytes:
        return sse(openai_error(500, message)[1])

    def _whole(self, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.content}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if self._calls:
            message["tool_calls"] = [_call(block, block.text) for block in self._calls.values()]
        choice = {"index": 0, "message": message, "finish_reason": reply.finish_reason or "stop"}
        return {**self._head(""), "choices": [choice], "usage": chat_usage(reply.usage)}

    def _chunk(self, delta: Json, finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return sse({**self._head(".chunk"), "choices": [choice]})

    def _head(self, ending: str) -> Json:
        return {"id": self._id, "object": f"chat.completion{ending}", "created": 0, "model": self._model}


def chat_usage(usage: Usage) -> Json | None:
    """What the server did not count stays unsaid."""
    if usage.output_tokens is None:
        return None
    prompt, output = usage.prompt_tokens or 0, usage.output_tokens
    counts: Json = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
    if usage.cached_tokens is not None:
        counts["prompt_tokens_details"] = {"cached_tokens": usage.cached_tokens}
    if usage.reasoning_tokens is not None:
        counts["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning_tokens}
    return counts


def chat_chunk(model: object, finish_reason: str | None = None, **delta: object) -> Json:
    """As much of one as the parser reads."""
    return {"model": model, "choices": [{"delta": delta, "finish_reason": finish_reason}]}


def openai_error(status: int, message: str) -> tuple[int, Json]:
    code = "context_length_exceeded" if is_overflow(message) else None
    status = 400 if code else status  # or the client sends it again
    kind = "invalid_request_error" if status < 500 else "server_error"
    return status, {"error": {"message": message, "type": kind, "param": None, "code": code}}


def _call(block: Block, arguments: str) -> Json:
    return {"id": block.call_id, "type": "function", "function": {"name": block.name, "arguments": arguments}}
