import json
import random

import pytest

from benchtest.chat.protocols.messages_reply import MessagesReader
from benchtest.chat.protocols.messages_request import to_request
from benchtest.chat.reply import ToolCall, Usage, is_overflow
from benchtest.chat.stream import CUT_OFF, MAX_LINE_BYTES, ReplyParser

COUNTS = {"input_tokens": 10, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 70}
CALLS = (ToolCall("t1", "write", '{"path": "é.html"}'), ToolCall("t2", "list", "{}"))


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


EVENTS = [
    {
        "type": "message_start",
        "message": {"id": "m", "model": "big", "usage": {**COUNTS, "output_tokens": 1}},
    },
    {"type": "ping"},
    *block(0, {"type": "thinking", "thinking": ""}, {"thinking": "Hm."}, {"signature": "opaque"}),
    *block(1, {"type": "text", "text": ""}, {"text": "Voilà "}, {"text": "🙂"}),
    *block(
        2,
        {"type": "tool_use", "id": "t1", "name": "write", "input": {}},
        *({"partial_json": piece} for piece in ("", '{"path": ', '"é.html"}')),
    ),
    *block(3, {"type": "tool_use", "id": "t2", "name": "list", "input": {}}, {"partial_json": ""}),
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 33}},
    {"type": "message_stop"},
]


def sse(events, newline="\n"):
    lines = (f"event: {e.get('type')}\ndata: {json.dumps(e, ensure_ascii=False)}\n\n" for e in events)
    return "".join(lines).replace("\n", newline).encode()


def parse(*pieces, status=200):
    parser = ReplyParser(MessagesReader())
    for piece in pieces:
        parser.feed(piece)
    return parser.finish(status)


def test_a_conversation_with_tools_becomes_alternating_turns():
    def call(call_id, arguments):
        return {"id": call_id, "type": "function", "function": {"name": "read", "arguments": arguments}}

    def text(words):
        return {"type": "text", "text": words}

    request = {
        **{"model": "big", "max_completion_tokens": 99, "stream": True, "stream_options": {}, "seed": 1},
        **{"temperature": 0, "stop": "END", "tool_choice": "required", "parallel_tool_calls": False},
        "tools": [{"type": "function", "function": {"name": "read", "description": "Reads."}}],
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "developer", "content": [text("Use tools.")]},
            {
                "role": "user",
                "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}],
            },
            {
                "role": "assistant",
                "content": "\n",
                "tool_calls": [call("a:0", '{"n": 1}'), call("b", "{oops")],
            },
            {"role": "tool", "tool_call_id": "a:0", "content": "one"},
            {"role": "tool", "tool_call_id": "b", "content": ""},
            {"role": "user", "content": "Go on."},
        ],
    }
    before = json.dumps(request)
    assert to_request(request) == {
        **{"model": "big", "max_tokens": 99, "stream": True, "temperature": 0, "stop_sequences": ["END"]},
        "system": "Be brief.\n\nUse tools.",
        "tools": [
            {"name": "read", "description": "Reads.", "input_schema": {"type": "object", "properties": {}}}
        ],
        "tool_choice": {"type": "any", "disable_parallel_tool_use": True},
        "messages": [
            {
                "role": "user",
                "content": [
                    {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}
                ],
            },
            {
                "role": "assistant",
                "content": [
                    {"type": "tool_use", "id": "a_0", "name": "read", "input": {"n": 1}},
                    {"type": "tool_use", "id": "b", "name": "read", "input": {"invalid_arguments": "{oops"}},
                ],
            },
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "a_0", "content": [text("one")]},
                    {"type": "tool_result", "tool_use_id": "b"},
                    text("Go on."),
                ],
            },
        ],
    }
    assert json.dumps(request) == before


@pytest.mark.parametrize(
    ("level", "cap", "budget"), [(None, 8000, 4000), ("high", 8000, 6000), ("low", 2000, 1024)]
)
def test_a_thinking_level_is_a_share_of_the_output_cap(level, cap, budget):
    request = {"messages": [], "max_tokens": cap, "thinking": {"type": "enabled"}, "reasoning_effort": level}
    assert to_request(request)["thinking"] == {"type": "enabled", "budget_tokens": budget}


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_stream_cut_anywhere_gives_the_same_reply(newline):
    data, rng = sse(EVENTS, newline), random.Random(1)
    for _ in range(50):
        cuts = [0, *sorted(rng.sample(range(len(data)), 40)), len(data)]
        reply = parse(*(data[cuts[n] : cuts[n + 1]] for n in range(len(cuts) - 1)))
        assert (reply.reasoning, reply.content, reply.tool_calls) == ("Hm.", "Voilà 🙂", CALLS)
        assert (reply.finish_reason, reply.model, reply.error) == ("tool_calls", "big", None)
        assert reply.usage == Usage(prompt_tokens=100, cached_tokens=70, output_tokens=33)


def test_text_is_passed_on_as_it_arrives_and_nothing_else_counts_as_a_token():
    parser = ReplyParser(MessagesReader())
    seen = [[delta.text for delta in parser.feed(sse([event]))] for event in EVENTS[:8]]
    assert seen == [[], [], [], ["Hm."], [], [], [], ["Voilà "]]


def test_a_whole_message_becomes_a_whole_completion():
    content = [
        {"type": "thinking", "thinking": "Hm."},
        {"type": "text", "text": "Hi"},
        {"type": "tool_use", "id": "t2", "name": "list", "input": {}},
    ]
    message = {
        "content": content,
        "stop_reason": "max_tokens",
        "usage": {"input_tokens": 5, "output_tokens": 3},
    }
    reply = parse(json.dumps(message, indent=1).encode())
    assert (reply.reasoning, reply.content, reply.tool_calls) == ("Hm.", "Hi", CALLS[1:])
    assert (reply.finish_reason, reply.usage) == ("length", Usage(prompt_tokens=5, output_tokens=3))


def test_errors_keep_their_message():
    error = {
        "type": "error",
        "error": {"type": "invalid_request_error", "message": "prompt is too long: 9 > 8"},
    }
    assert is_overflow(parse(json.dumps(error).encode(), status=400).error)
    broken = parse(sse([*EVENTS[:8], error]))
    assert (broken.content, broken.error) == ("Voilà ", "prompt is too long: 9 > 8")
    assert parse(sse([{"code": 500, "message": "no memory", "type": "server_error"}])).error == "no memory"
    assert parse(b"<html>Bad gateway</html>", status=502).error == "HTTP 502: <html>Bad gateway</html>"


def test_a_stream_that_breaks_off_is_cut_off_and_claims_no_usage():
    reply = parse(sse(EVENTS[:8]))
    assert (reply.error, reply.usage) == (CUT_OFF, Usage())


def test_the_opening_placeholder_is_not_taken_for_the_output_count():
    reply = parse(sse([*EVENTS[:8], {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}]))
    assert (reply.finish_reason, reply.usage.output_tokens) == ("stop", None)


def test_an_endless_line_is_refused():
    assert "over 8 MiB" in parse(b"data: ", *[b"x" * (MAX_LINE_BYTES // 2)] * 3).error


def test_no_shape_of_request_or_reply_raises():
    rng = random.Random(2)

    def mangled(value):
        if rng.random() < 0.08:
            return rng.choice([None, 1, True, "x", [], {}, [1], {"type": []}])
        if isinstance(value, dict):
            return {key: mangled(item) for key, item in value.items()}
        return [mangled(item) for item in value] if isinstance(value, list) else value

    call = {"id": "a", "function": {"name": "f", "arguments": "{}"}}
    message = {"role": "assistant", "content": [{"type": "text", "text": "a"}], "tool_calls": [call]}
    request = {
        "messages": [message] * 2,
        "tools": [call],
        "tool_choice": call,
        "thinking": {"type": "enabled"},
    }
    for _ in range(500):
        assert "messages" in to_request({key: mangled(value) for key, value in request.items()})
        events = [event for event in map(mangled, EVENTS) if isinstance(event, dict)]
        assert isinstance(parse(sse(events)).content, str)
