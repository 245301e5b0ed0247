import contextlib
import json
import socket
import threading
from urllib.parse import urlsplit

import pytest

from benchtest.cancel import Cancel
from benchtest.chat.client import complete
from benchtest.chat.http import exchange, fetch
from benchtest.chat.target import Quirks, Target
from benchtest.meter.head import MAX_HEAD_BYTES
from benchtest.meter.proxy import Meter
from benchtest.meter.request import RequestPolicy, adjust
from benchtest.meter.trace import read_trace
from benchtest.records.plan import Settings
from benchtest.tasks.prose import prose
from tests.support.scripted import DONE, HANG, ScriptedServer, Whole, chunk, says, usage
from tests.support.system import eventually, free_port

HI = {"messages": [{"role": "user", "content": "hi"}]}
TOOLS = [{"type": "function", "function": {"name": n, "description": "Does it."}} for n in ("read", "write")]


@contextlib.contextmanager
def metered(*replies, trace=None, key=None, quirks=None, salt=None):
    with ScriptedServer(*replies) as server:
        target = Target(server.url, "real-id", key, quirks or Quirks())
        with contextlib.closing(Meter(target, RequestPolicy(Settings(), 512, salt=salt), trace)) as meter:
            yield server, meter


def test_the_client_gets_the_bytes_that_the_server_sent():
    sent = b': hello\r\n\r\ndata:{"choices":[{"delta":{"tool_calls":[{"function":{"name":"f"}}]}}]}\n\n'
    sent += DONE.encode()
    with metered([sent[:30], 0.01, sent[30:-5], 0.01, sent[-5:], HANG]) as (_, meter):
        body = json.dumps({**HI, "stream": True}).encode()
        with exchange(f"{meter.target.base_url}/chat/completions", body) as call:
            assert call.response.read() == sent
    assert (meter.calls[0].tool_calls, meter.calls[0].error) == (1, None)


def test_each_piece_is_passed_on_before_the_next_is_sent():
    arrived = threading.Event()

    def waits_for_the_client(_):
        for text in "abc":
            yield chunk(content=text)
            assert arrived.wait(30)
            arrived.clear()
        yield DONE

    with metered(waits_for_the_client) as (_, meter):
        assert complete(meter.target, HI, on_delta=lambda _: arrived.set()).content == "abc"


def test_the_wait_runs_to_the_first_real_text():
    steps = [
        ": keep-alive\n\n",
        chunk(role="assistant", content=""),
        0.3,
        chunk(content="a"),
        usage(7, 1),
        DONE,
    ]
    with metered(steps) as (_, meter):
        call = meter.ask(HI, Cancel())[1]
    assert call.ttft_s >= 0.3
    assert (call.prompt_tokens, call.output_tokens, call.tokens_estimated) == (7, 1, False)


def test_requests_get_the_runs_settings_and_each_change_is_listed():
    request = {
        **HI,
        "tools": TOOLS,
        "model": "x",
        "temperature": 1,
        "max_completion_tokens": 9999,
        "stream": True,
    }
    with metered(says("ok"), salt="abc", key="secret-key") as (server, meter):
        fetch(f"{meter.target.base_url}/chat/completions", request, headers={"Authorization": "Bearer none"})
    sent = server.requests[0]
    assert (sent["model"], sent["temperature"], sent["max_tokens"]) == ("real-id", 0.7, 512)
    assert sent["stream_options"] == {"include_usage": True}
    assert sent["enable_thinking"] is sent["chat_template_kwargs"]["enable_thinking"] is False
    assert sent["messages"][0]["content"] == "[ref abc]\nhi"
    assert [tool["function"]["description"] for tool in sent["tools"]] == ["[ref abc]\nDoes it.", "Does it."]
    assert server.headers[0]["Authorization"] == "Bearer secret-key"
    assert {"removed max_completion_tokens", "set temperature to 0.7"} <= meter.changes.keys()


def test_graded_questions_keep_their_own_sampling_and_thinking_can_be_on():
    policy = RequestPolicy(Settings(thinking=True, thinking_level="low"), 512, own_sampling=True)
    target = Target("", quirks=Quirks(unsupported=("enable_thinking",)))
    sent, _ = adjust({**HI, "temperature": 0, "max_tokens": 8}, target, policy)
    assert (sent["temperature"], sent["max_tokens"], sent["reasoning_effort"]) == (0, 8, "low")
    assert sent["chat_template_kwargs"] == {"enable_thinking": True}
    assert "enable_thinking" not in sent
    assert sent["messages"] == HI["messages"]


def test_the_cap_leaves_room_for_the_prompt_where_the_server_demands_it():
    request = {"messages": [{"role": "user", "content": prose("p", 12000)}]}
    target = Target("", quirks=Quirks(budget_includes_output=True))
    assert (
        128 <= adjust(request, target, RequestPolicy(Settings(), 2048, 4096))[0]["max_tokens"] < 4096 - 2790
    )
    assert adjust(HI, target, RequestPolicy(Settings(), 2048, 4096))[0]["max_tokens"] == 2048


def test_a_server_that_cannot_stream_is_streamed_for_and_has_no_speeds():
    message = {"content": "whole", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}]}
    body = {"choices": [{"message": message, "finish_reason": "tool_calls"}], "usage": usage(5, 3)["usage"]}
    with metered(Whole(200, body), quirks=Quirks(streams=False)) as (server, meter):
        reply, call = meter.ask(HI, Cancel())
    assert server.requests[0]["stream"] is False
    assert (reply.content, reply.tool_calls[0].name, reply.usage.output_tokens) == ("whole", "f", 3)
    assert (call.ttft_s, call.output_tokens, call.flags) == (None, 3, ("not-streamed",))


def test_an_error_keeps_its_status_and_loses_the_key(tmp_path):
    refusal = Whole(401, {"error": {"message": "bad key sk-secret-123"}})
    with metered(refusal, key="sk-secret-123", trace=tmp_path / "trace") as (_, meter):
        assert complete(meter.target, HI).error == "HTTP 401: bad key [hidden]"
    assert meter.calls[0].error == "HTTP 401: bad key [hidden]"
    assert "sk-secret" not in (tmp_path / "trace").read_text()


def test_a_server_that_is_not_there_is_a_failed_call():
    with contextlib.closing(
        Meter(Target(f"http://127.0.0.1:{free_port()}/v1"), RequestPolicy(Settings(), 9))
    ) as meter:
        reply, call = meter.ask(HI, Cancel())
    assert "did not answer" in call.error
    assert reply.error == call.error


def test_cancelling_keeps_what_had_arrived_and_blames_nobody():
    cancel = Cancel()
    with metered([chunk(content="half a page"), HANG]) as (_, meter):
        threading.Thread(target=lambda: (eventually(lambda: meter.tail), cancel.set("stopped"))).start()
        _, call = meter.ask(HI, cancel)
    assert (call.error, call.finish_reason, call.tokens_estimated) == (None, "interrupted", True)
    assert meter.last_reply.content == "half a page"


@pytest.mark.parametrize("headers", [{"Origin": "http://localhost:1"}, {"Host": "rebound.example"}])
def test_web_pages_cannot_use_the_meter(headers):
    with metered(says("ok")) as (server, meter):
        assert fetch(f"{meter.target.base_url}/chat/completions", HI, headers=headers).status == 403
    assert not server.requests


@pytest.mark.parametrize(
    ("path", "body", "status", "problem"),
    [
        ("embeddings", HI, 404, "/v1/embeddings"),
        ("chat/completions", [], 400, '"messages"'),
        ("responses", HI, 400, '"input"'),
        ("responses", {"input": "more", "previous_response_id": "r1"}, 400, "stored response"),
    ],
)
def test_a_request_that_cannot_be_metered_is_no_call(path, body, status, problem):
    with metered(says("ok")) as (server, meter):
        refused = fetch(f"{meter.target.base_url}/{path}", body)
    assert (refused.status, meter.calls, server.requests) == (status, (), [])
    assert problem in meter.refusal and meter.refusal in refused.json["error"]["message"]


def connected(meter):
    return socket.create_connection(("127.0.0.1", urlsplit(meter.target.base_url).port), timeout=30)


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"hello\r\n", 400),
        (b"GET /v1/models HTTP/1.1\r\nHost: localhost\r\n", 400),
        (b"GET /v1/models HTTP/1.1\r\nX: ".ljust(MAX_HEAD_BYTES, b"x"), 400),
        (b"GET /v1/models/?a=b HTTP/1.0\nHOST:localhost\n\n", 200),
        (b"GET /v1/models HTTP/1.1\r\nHost: localhost\r\noRiGiN:\r\n\r\n", 403),
        (b"PUT /v1/models HTTP/1.1\r\nHost: localhost\r\n\r\n", 501),
        (b"POST /v1/messages HTTP/1.1\r\nHost: localhost\r\n" + b"Content-Length: 0\r\n" * 2 + b"\r\n", 411),
    ],
    ids=["no HTTP", "cut off", "too long", "lax", "a web page", "another method", "two lengths"],
)
def test_an_odd_request_gets_its_status(sent, status):
    with metered(says("ok")) as (server, meter), connected(meter) as client, client.makefile("rb") as answer:
        client.sendall(sent)
        client.shutdown(socket.SHUT_WR)
        assert int(answer.readline().split()[1]) == status
    assert not server.requests


def test_a_client_that_waits_for_leave_to_send_gets_it_while_others_say_nothing():
    body = json.dumps(HI).encode()
    head = "POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n"
    with contextlib.ExitStack() as stack, metered(says("ok")) as (_, meter):
        *_, client = (stack.enter_context(connected(meter)) for _ in range(5))
        answer = stack.enter_context(client.makefile("rb"))
        client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
        assert answer.readline() + answer.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
        client.sendall(body)
        assert answer.read().startswith(b"HTTP/1.1 200")
    assert (len(meter.calls), meter.is_busy()) == (1, False)


def test_a_long_conversation_is_stored_once_and_reads_back_whole(tmp_path):
    messages, sent = [], []
    with metered(says("ok", gap_s=0), trace=tmp_path / "trace", salt="abc") as (_, meter):
        for turn in range(200):
            messages = [*messages, {"role": "user", "content": prose(str(turn), 600)}]
            sent.append(messages)
            meter.ask({"messages": messages, "tools": TOOLS}, Cancel())
    traced = list(read_trace(tmp_path / "trace"))
    assert [call.request["messages"] for call in traced] == sent
    assert (traced[-1].request["tools"], traced[-1].reply["content"]) == (TOOLS, "ok")
    assert (tmp_path / "trace").stat().st_size < 2 * len(json.dumps(messages))
