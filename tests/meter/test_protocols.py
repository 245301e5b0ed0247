"""Messages and Responses through the meter, with their makers' own clients, which check every field."""

import contextlib
import json
import random
import sys
from pathlib import Path

import anthropic
import openai
import pytest

from benchtest.cancel import Cancel
from benchtest.chat.client import send
from benchtest.chat.protocols.route import CHAT, MESSAGES, PROTOCOLS, RESPONSES
from benchtest.chat.protocols.writer import deltas_of
from benchtest.chat.reply import Reply, ToolCall, Usage
from benchtest.chat.stream import ReplyParser
from benchtest.chat.target import Quirks, Target
from benchtest.frameworks.warmup import prove_protocols
from benchtest.meter.arrivals import Arrivals
from benchtest.meter.proxy import Meter
from benchtest.meter.request import RequestPolicy, adjust
from benchtest.meter.trace import TRACE_NAME, read_trace
from benchtest.records.plan import Settings
from tests.support.scripted import ALL_PROTOCOLS, DONE, HANG, ScriptedServer, Whole, chunk, says, usage

HI = [{"role": "user", "content": "hi"}]
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
OVERFLOW = Whole(500, {"error": {"message": "request (9000 tokens) exceeds the available context size"}})
either_way = pytest.mark.parametrize("spoken", [ALL_PROTOCOLS, ()], ids=["passed", "translated"])
streamed_or_not = pytest.mark.parametrize("streams", [True, False])


def fragment(index, arguments, name=None):
    named = {"id": f"c{index}"} if name else {}
    return chunk(tool_calls=[{"index": index, **named, "function": {"name": name, "arguments": arguments}}])


def full_reply(first="read", second="list", arguments='{"path": "é"}'):
    """It thinks, speaks, and makes two calls whose pieces cross."""
    steps = [chunk(reasoning_content="Hm."), chunk(content="Voilà "), chunk(content="🙂")]
    steps += [fragment(0, arguments[:5], first), fragment(1, "{}", second), fragment(0, arguments[5:])]
    steps += [chunk("stop"), usage(100, 33, 70), DONE]
    parser = ReplyParser()
    parser.feed(b"".join(f"data: {json.dumps(step)}\n\n".encode() for step in steps[:-1]))
    return lambda request: steps if request["stream"] else Whole(200, CHAT.writer({}).whole(parser.finish()))


@contextlib.contextmanager
def metered(spoken, *replies, trace=None, salt=None):
    with ScriptedServer(*replies, protocols=spoken) as server:
        target = prove_protocols(Target(server.url, "real-id"), Settings(), Cancel())
        with contextlib.closing(Meter(target, RequestPolicy(Settings(), 512, salt=salt), trace)) as meter:
            yield server, meter


def claude(meter, is_strict=True):
    url = meter.target.root_url
    return anthropic.Anthropic(
        base_url=url, api_key="x", max_retries=0, _strict_response_validation=is_strict
    )


def codex(meter, is_strict=True):
    url = meter.target.base_url
    return openai.OpenAI(base_url=url, api_key="x", max_retries=0, _strict_response_validation=is_strict)


def message(meter, streams, is_strict=True, **keys):
    keys = {"model": "m", "max_tokens": 999, "messages": HI, **keys}
    with claude(meter, is_strict) as client:
        if not streams:
            return client.messages.create(**keys)
        with client.messages.stream(**keys) as stream:
            return stream.get_final_message()


def response(meter, streams, is_strict=True, **keys):
    keys = {"model": "m", "input": "hi", **keys}
    with codex(meter, is_strict) as client:
        if not streams:
            return client.responses.create(**keys)
        if not is_strict:  # llama-server's own events lack fields that the client's helper needs
            return list(client.responses.create(**keys, stream=True))[-1].response
        with client.responses.stream(**keys) as stream:
            return list(stream)[-1].response


def assert_metered(meter, protocol, spoken):
    (call,) = meter.calls
    assert (call.protocol, call.translated, call.error) == (protocol, not spoken, None)
    assert (call.prompt_tokens, call.cached_tokens, call.output_tokens, call.tool_calls) == (100, 70, 33, 2)
    assert meter.last_reply.reasoning + meter.last_reply.content == "Hm.Voilà 🙂"
    assert any(change.startswith("translated") for change in meter.changes) == (not spoken)


@either_way
@streamed_or_not
def test_the_anthropic_client_gets_a_whole_message(spoken, streams):
    with metered(spoken, full_reply()) as (server, meter):
        got = message(meter, streams, tools=[{"name": "read", "input_schema": SCHEMA}])
    thought, text, read, listing = got.content
    assert (thought.thinking, text.text, got.stop_reason) == ("Hm.", "Voilà 🙂", "tool_use")
    assert (read.id, read.name, read.input, listing.input) == ("c0", "read", {"path": "é"}, {})
    assert (got.usage.input_tokens, got.usage.cache_read_input_tokens, got.usage.output_tokens) == (
        30,
        70,
        33,
    )
    assert server.originals[0][0] == ("messages" if spoken else "chat")
    assert_metered(meter, "messages", spoken)


@either_way
@streamed_or_not
def test_the_openai_client_gets_a_whole_response_with_namespaces_and_custom_tools(spoken, streams):
    listing = {"type": "function", "name": "list", "parameters": SCHEMA}
    tools = [
        {
            "type": "custom",
            "name": "patch",
            "format": {"type": "grammar", "syntax": "lark", "definition": "G"},
        },
        {"type": "namespace", "name": "files", "description": "Files.", "tools": [listing]},
        {"type": "web_search"},
    ]
    arguments = json.dumps({"input": '+"é"\n'})
    with metered(spoken, full_reply("patch", "files__list", arguments)) as (server, meter):
        got = response(meter, streams, tools=tools)
    thought, _, patch, listed = got.output
    assert (thought.content[0].text, got.output_text, got.status) == ("Hm.", "Voilà 🙂", "completed")
    assert (patch.type, patch.call_id, patch.input) == ("custom_tool_call", "c0", '+"é"\n')
    assert (listed.namespace, listed.name, listed.arguments) == ("files", "list", "{}")
    assert (got.usage.input_tokens, got.usage.input_tokens_details.cached_tokens) == (100, 70)
    assert [tool["function"]["name"] for tool in server.requests[0]["tools"]] == ["patch", "files__list"]
    assert ("left out the tool web_search" in meter.changes) == (not spoken)
    assert [(c.name, json.loads(c.arguments)) for c in meter.last_reply.tool_calls] == [
        ("patch", json.loads(arguments)),
        ("files__list", {}),
    ]
    assert_metered(meter, "responses", spoken)


@either_way
def test_a_reply_that_the_cap_cut_off_says_so(spoken):
    with metered(spoken, says("half", "length")) as (_, meter):
        assert message(meter, True).stop_reason == "max_tokens"
        assert response(meter, True).incomplete_details.reason == "max_output_tokens"
    assert [call.finish_reason for call in meter.calls] == ["length", "length"]


@either_way
@streamed_or_not
def test_an_overflow_has_the_shape_that_makes_an_agent_compact(spoken, streams):
    with metered(spoken, OVERFLOW) as (_, meter):
        with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
            message(meter, streams)
        with pytest.raises(openai.BadRequestError) as raised:
            response(meter, streams)
    assert raised.value.code == "context_length_exceeded"
    assert all("exceeds the available context" in call.error for call in meter.calls)


@either_way
def test_a_stream_that_breaks_off_is_an_error_and_runs_no_tool(spoken):
    with metered(spoken, [chunk(content="a"), fragment(0, '{"pa', "read")]) as (_, meter):
        with pytest.raises(anthropic.APIStatusError, match="cut off"):
            message(meter, True)
        with codex(meter) as client:
            events = list(client.responses.create(model="m", input="hi", stream=True))
    assert events[-1].type == "response.failed"
    assert [e.item.type for e in events if e.type == "response.output_item.done"] == ["message"]
    assert all("cut off" in call.error for call in meter.calls)


def test_side_routes_are_answered_and_are_no_calls():
    with metered(ALL_PROTOCOLS, says("ok")) as (server, meter), claude(meter) as one, codex(meter) as other:
        words = [{"role": "user", "content": "word " * 500}]
        assert 500 < one.messages.count_tokens(model="m", messages=words).input_tokens < 550
        assert 500 < other.responses.input_tokens.count(model="m", input=words).input_tokens < 550
        assert [m.id for m in one.models.list()] == [m.id for m in other.models.list()] == ["real-id"]
        assert one.models.retrieve("any").id == "real-id"
        assert one._client.head(f"{meter.target.root_url}/api/hello").status_code == 200
    assert (meter.calls, meter.refusal, server.requests) == ((), None, [])


@either_way
@pytest.mark.parametrize("protocol", PROTOCOLS.values(), ids=PROTOCOLS)
def test_each_protocol_gets_the_same_settings_salt_and_trace(protocol, spoken, tmp_path):
    function = {"name": "read", "description": "Reads.", "parameters": SCHEMA}
    request = {
        CHAT: {
            "messages": [{"role": "system", "content": "Be brief."}, *HI],
            "tools": [{"type": "function", "function": function}],
        },
        MESSAGES: {
            **{"system": "Be brief.", "messages": HI, "thinking": {"type": "adaptive"}},
            "tools": [{"name": "read", "description": "Reads.", "input_schema": SCHEMA}],
        },
        RESPONSES: {"instructions": "Be brief.", "input": "hi", "tools": [{"type": "function", **function}]},
    }[protocol] | {"model": "m", "stream": True, "temperature": 1, protocol.limit_keys[0]: 32000}
    with metered(spoken, says("ok"), trace=tmp_path / "trace", salt="abc") as (server, meter):
        assert send(meter.target, request, protocol=protocol).content == "ok"
    (sent,), ((_, wire),) = server.requests, server.originals
    assert (sent["model"], sent["temperature"], sent["max_tokens"]) == ("real-id", 0.7, 512)
    assert sent["messages"] == [{"role": "system", "content": "[ref abc]\nBe brief."}, *HI]
    assert sent["tools"][0]["function"] == {**function, "description": "[ref abc]\nReads."}
    assert wire["chat_template_kwargs"] == {"enable_thinking": False}
    assert wire.get("thinking") == ({"type": "disabled"} if protocol is MESSAGES and spoken else None)
    (traced,) = read_trace(tmp_path / "trace")
    assert (traced.protocol, traced.original, traced.reply["content"]) == (protocol.name, request, "ok")
    assert traced.request["messages"] == [{"role": "system", "content": "Be brief."}, *HI]
    assert traced.request["tools"] == [{"type": "function", "function": function}]


def test_the_runs_thinking_replaces_the_agents():
    ollama = Target("", quirks=Quirks(thinking_on={}, thinking_off={"reasoning_effort": "none"}))
    off, low = (RequestPolicy(Settings(thinking=on, thinking_level="low"), 8000) for on in (False, True))
    asked = {"input": HI, "reasoning": {"effort": "high", "summary": "auto"}}
    assert adjust(asked, ollama, off, RESPONSES)[0]["reasoning"] == {"effort": "none", "summary": "auto"}
    assert adjust(asked, ollama, low, RESPONSES)[0]["reasoning"]["effort"] == "low"
    sent, _ = adjust({"messages": HI, "output_config": {"effort": "high"}}, ollama, low, MESSAGES)
    assert sent["thinking"] == {"type": "enabled", "budget_tokens": 2000}
    assert not sent.keys() & {"output_config", "reasoning_effort"}


@pytest.mark.parametrize("protocol", [MESSAGES, RESPONSES], ids=["messages", "responses"])
def test_what_is_passed_through_keeps_its_bytes_and_ends_with_its_last_event(protocol):
    writer = protocol.writer({})
    reply = Reply("ok", usage=Usage(5, None, 1))
    first, last = b": own\n\n" + writer.begin() + writer.write(deltas_of(reply)), writer.end(reply)
    with ScriptedServer([first, 0.01, last, HANG], chat_paths=(protocol.path,)) as server:
        target = Target(server.url, "m", "sesame-1234", Quirks(also_speaks=ALL_PROTOCOLS))
        with (
            contextlib.closing(Meter(target, RequestPolicy(Settings(), 9))) as meter,
            claude(meter) as client,
        ):
            body, headers = (
                {protocol.turns_key: HI, "stream": True},
                {"anthropic-beta": "x", "x-api-key": "no"},
            )
            got = client._client.post(meter.target.base_url + protocol.path, json=body, headers=headers)
    assert got.content == first + last
    own = {name: server.headers[0].get(name) for name in ("anthropic-beta", "x-api-key")}
    assert list(own.values()) == (["x", "sesame-1234"] if protocol is MESSAGES else [None, None])


def test_a_server_that_speaks_only_messages_serves_a_responses_client():
    with ScriptedServer(full_reply(), protocols=("messages",)) as server:
        target = Target(server.url, "m", quirks=Quirks(protocol="anthropic"))
        with contextlib.closing(Meter(target, RequestPolicy(Settings(), 99))) as meter:
            assert response(meter, True).output_text == "Voilà 🙂"
            assert message(meter, True).content[1].text == "Voilà 🙂"
            with codex(meter) as client:
                assert client.chat.completions.create(model="m", messages=HI).usage.prompt_tokens == 100
    assert [name for name, _ in server.originals] == ["messages"] * 3
    assert [call.translated for call in meter.calls] == [True, False, True]


def test_claude_codes_conversation_only_grows_as_chat():
    def text(words, **keys):
        return {"type": "text", "text": words, **keys}

    cached = {"cache_control": {"type": "ephemeral"}}
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA"}}
    opening = {"system": [text("One."), text("Two.", **cached)]}
    first = [*HI, {"role": "system", "content": [text("Late.", **cached)]}]
    use = {"type": "tool_use", "id": "t", "name": "read", "input": {"path": "é"}}
    second = [
        *HI,
        {"role": "system", "content": "Late."},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": ""}, use]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "t", "content": [text("A"), picture]}],
        },
        {"role": "system", "content": [text("Later.", **cached)]},
    ]
    before, after = (
        MESSAGES.to_chat({**opening, "messages": turns})["messages"] for turns in (first, second)
    )
    assert before == [
        {"role": "system", "content": "One.\n\nTwo."},
        {"role": "user", "content": "hi\n\nLate."},
    ]
    call = {"id": "t", "type": "function", "function": {"name": "read", "arguments": '{"path": "é"}'}}
    shown = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA"}}
    assert after == [
        *before,
        {"role": "assistant", "content": "", "reasoning_content": "Hm.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "t", "content": "A"},
        {"role": "user", "content": [shown, text("Later.")]},
    ]


CODEX_INPUT = [
    {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "One."}]},
    {"role": "developer", "content": "Two."},
    {"role": "user", "content": [{"type": "input_image", "image_url": "data:,"}]},
    {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]},
    {"type": "function_call", "call_id": "a", "namespace": "files", "name": "list", "arguments": "{}"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Now."}]},
    {"type": "custom_tool_call", "call_id": "b", "name": "patch", "input": "+x"},
    {"type": "function_call_output", "call_id": "a", "output": "none"},
    {"type": "custom_tool_call_output", "call_id": "b", "output": [{"type": "input_text", "text": "ok"}]},
]


def test_codexs_items_become_turns():
    system, user, assistant, *results = RESPONSES.to_chat({"input": CODEX_INPUT})["messages"]
    assert system == {"role": "system", "content": "One.\n\nTwo."}
    assert user["content"] == [{"type": "image_url", "image_url": {"url": "data:,"}}]
    assert (assistant["content"], assistant["reasoning_content"]) == ("Now.", "Hm.")
    assert [tuple(call["function"].values()) for call in assistant["tool_calls"]] == [
        ("files__list", "{}"),
        ("patch", '{"input": "+x"}'),
    ]
    assert [(result["tool_call_id"], result["content"]) for result in results] == [("a", "none"), ("b", "ok")]


REPLY = Reply(
    "Voilà 🙂", "Hm.", (ToolCall("a", "read", '{"path": "x"}'),), "tool_calls", Usage(100, 70, 33), "m", 200
)


def events_of(protocol):
    writer = protocol.writer({"model": "m"})
    data = writer.begin() + writer.write(deltas_of(REPLY)) + writer.end(REPLY)
    return [json.loads(line[5:]) for line in data.splitlines() if line.startswith(b"data: {")]


def parsed(protocol, events):
    parser = ReplyParser(protocol.reader({}))
    parser.feed("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode())
    return parser.finish()


def test_one_timeline_is_seen_alike_in_every_protocol():
    def seen(protocol):
        writer, arrivals = protocol.writer({}), Arrivals(ReplyParser(protocol.reader({})))
        pieces = [writer.keep_alive(), writer.begin(), *(writer.write([delta]) for delta in deltas_of(REPLY))]
        for at_s, data in enumerate([*pieces, writer.end(REPLY)], 1):
            arrivals.feed(at_s, data)
        return arrivals.reads, arrivals.opened_s, arrivals.first_answer_s, arrivals.finished_s

    assert seen(MESSAGES) == seen(RESPONSES) == seen(CHAT)
    assert seen(CHAT)[1:] == (2, 4, 6)


@pytest.mark.parametrize("form", ["stream", "whole"])
@pytest.mark.parametrize("protocol", ALL_PROTOCOLS)
@pytest.mark.parametrize("server", ["llama-server", "ollama"])
def test_a_tool_call_is_read_as_real_servers_sent_it(server, protocol, form):
    parser = ReplyParser(PROTOCOLS[protocol].reader({}))
    parser.feed((Path(__file__).with_name("wire") / f"{server}-{protocol}-{form}.txt").read_bytes())
    reply = parser.finish()
    (call,) = reply.tool_calls
    assert (call.name, json.loads(call.arguments), reply.error) == ("get_weather", {"city": "Oslo"}, None)
    assert (reply.usage.prompt_tokens, reply.usage.output_tokens, reply.finish_reason) == (
        186,
        21,
        "tool_calls",
    )


@pytest.mark.parametrize("kept", ["response.", "response.output_item.done", "response.completed"])
def test_a_responses_stream_may_leave_out_all_but_its_last_event(kept):
    *events, last = events_of(RESPONSES)
    reply = parsed(RESPONSES, [*(event for event in events if event["type"].startswith(kept)), last])
    assert (reply.content, reply.reasoning, reply.tool_calls) == (REPLY.content, "Hm.", REPLY.tool_calls)
    assert (reply.finish_reason, reply.usage.cached_tokens, reply.error) == ("tool_calls", 70, None)


@pytest.mark.parametrize("protocol", [MESSAGES, RESPONSES], ids=["messages", "responses"])
def test_no_shape_of_request_or_reply_raises(protocol):
    rng = random.Random(3)

    def mangled(value):
        if rng.random() < 0.06:
            return rng.choice([None, 1, True, "x", [], {}, [1], {"type": []}])
        if isinstance(value, dict):
            return {key: mangled(item) for key, item in value.items()}
        return [mangled(item) for item in value] if isinstance(value, list) else value

    tool = {"type": "custom", "name": "f", "input_schema": SCHEMA, "format": {"definition": "G"}}
    blocks = [{"type": "tool_use", "input": {}}, {"type": "tool_result", "content": [{"type": "image"}]}]
    request = {
        **{
            "input": CODEX_INPUT,
            "messages": [{"role": "user", "content": blocks}],
            "system": [{"text": "a"}],
        },
        **{"tools": [{"type": "namespace", "name": "n", "tools": [tool]}, tool], "tool_choice": tool},
        **{"text": {"format": {"type": "json_schema"}}, "reasoning": {}, "thinking": {}, "instructions": ""},
    }
    target, events = Target("", quirks=Quirks(budget_includes_output=True)), events_of(protocol)
    for _ in range(400):
        asked = {key: mangled(value) for key, value in request.items()}
        reply = parsed(protocol, [event for event in map(mangled, events) if isinstance(event, dict)])
        assert protocol.writer(asked).whole(reply)["model"] == ""
        if not protocol.problem_with(asked, is_translated=True):
            sent, _ = adjust(asked, target, RequestPolicy(Settings(), 9, 99, "salt"), protocol)
            assert all(
                isinstance(turn["content"], (str, list)) for turn in protocol.to_chat(sent)["messages"]
            )


def test_a_route_that_refuses_the_runs_settings_is_translated():
    with ScriptedServer(says("ok"), protocols=ALL_PROTOCOLS) as server:
        server.reply_to = lambda _, headers: (
            Whole(400, {"error": "no such key"})
            if "anthropic-version" in headers
            else says("ok", prompt=1)(None)
        )
        assert prove_protocols(Target(server.url), Settings(), Cancel()).quirks.also_speaks == ("responses",)
        declared = Target(server.url, quirks=Quirks(may_speak=()))
        assert prove_protocols(declared, Settings(), Cancel()).quirks.also_speaks == ()


AGENT = """
import json, pathlib, sys, urllib.request
sys.tracebacklimit = 0
body = {"messages": [{"role": "user", "content": "hi"}], "system": "Be brief.", "stream": True}
urllib.request.urlopen(sys.argv[1] + sys.argv[2], json.dumps(body).encode()).read()
pathlib.Path("index.html").write_text("<!DOCTYPE html><html><body>hi</body></html>")
"""


def run_agent(cli, home, route, *servers):
    agent = {"cmd": [sys.executable, "-c", AGENT, "{base_url}", route]}
    home.config.write_text(json.dumps({"harnesses": {"mine": agent}}))
    endpoints = (f"--endpoint={server.url}" for server in servers)
    return json.loads(cli("run", "--json", *endpoints, "--harness", "mine", "--prompt", "Hi").stdout)


def test_a_run_records_which_server_was_translated_for_and_replays_the_session(cli, home):
    with (
        ScriptedServer(says("x" * 80), protocols=ALL_PROTOCOLS) as new,
        ScriptedServer(says("x" * 80)) as old,
    ):
        run = run_agent(cli, home, "/messages", new, old)
        ways = {c["framework"]: (c["recipe"]["protocol"], c["recipe"]["translated"]) for c in run["cells"]}
        assert list(ways.values()) == [("messages", False), ("messages", True)]
        assert "benchtest translated Anthropic Messages for" in run["verdicts"][0]["reason"]
        assert next(read_trace(home.cell_dir(run["id"], "c001") / TRACE_NAME)).protocol == "messages"
        cli.json("run", "--endpoint", old.url, "--task", f"replay:{run['id']}/c001")
    assert old.requests[-1]["messages"][0]["content"].endswith("Be brief.")
    assert old.requests[-1]["max_tokens"] == 20


def test_a_request_that_benchtest_refuses_is_not_the_servers_failure(cli, home):
    with ScriptedServer(says("ok")) as server:
        (cell,) = run_agent(cli, home, "/completions", server)["cells"]
    assert (cell["failure"], cell["calls"]) == ("setup", [])
    assert "benchtest refused" in cell["error"] and "/v1/completions" in cell["error"]
