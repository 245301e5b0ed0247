from dataclasses import asdict, replace

import pytest

from benchtest.chat.reply import Reply, Usage
from benchtest.findings.examine import examine
from benchtest.meter.trace import TracedCall
from benchtest.orchestrator.diagnose import diagnose_build
from benchtest.records.run import Call, Cell
from benchtest.tasks.base import Delivery

PLAIN = Reply("I would write it like so. " * 8)


def diagnosis_of(finish_reason, reply=PLAIN):
    call = Call(0, 0, 1, finish_reason=finish_reason, output_tokens=50, tools_offered=4)
    call = replace(call, reasoning_tokens=reply.usage.reasoning_tokens)
    cell = Cell("c001", "f", "m", "pi", "t", calls=(call,))
    request = {"messages": [{"role": "user", "content": "Go."}], "tools": [{"function": {"name": "write"}}]}
    traced = TracedCall(0, request, asdict(replace(reply, finish_reason=finish_reason)))
    return diagnose_build(Delivery(), replace(cell, findings=examine(cell, [traced])), reply, 4096, False)


def test_tools_are_blamed_only_when_a_reply_ended_without_using_them():
    step = "Read the replies in the cell's calls, or try a larger model."
    assert diagnosis_of("stop")[0] == "tools"
    assert diagnosis_of("interrupted") == ("no-artifact", f"nothing was written. {step}")
    assert "cap of 50 tokens; tools were offered and none was called" in diagnosis_of("length")[1]


@pytest.mark.parametrize("content", ["", "I will write it."])
def test_a_call_that_the_server_dropped_is_not_a_model_that_cannot_call_tools(content):
    reply = Reply(content, usage=Usage(output_tokens=50))
    failure, words = diagnosis_of("stop", reply)
    assert failure == "tools" and "the server kept back part of a reply of 50 tokens" in words
    capped = "nothing was written before the reply hit its cap of 50 tokens. Raise the output cap."
    assert diagnosis_of("length", reply) == ("no-artifact", capped)


@pytest.mark.parametrize(
    "reply",
    [
        Reply("No.", usage=Usage(output_tokens=50, reasoning_tokens=45)),
        Reply("No.", "A summary.", usage=Usage(output_tokens=50)),
        Reply("\U0002000b" * 12, usage=Usage(output_tokens=50)),
    ],
)
def test_hidden_reasoning_and_rare_characters_are_no_dropped_call(reply):
    assert "none was called" in diagnosis_of("stop", reply)[1]


def test_a_call_that_came_back_as_text_is_not_a_model_that_cannot_call_tools():
    failure, words = diagnosis_of("stop", Reply('<tool_call>{"name": "write", "arguments": {}}</tool_call>'))
    assert failure == "tools" and "came back as text" in words and "tool parser" in words
