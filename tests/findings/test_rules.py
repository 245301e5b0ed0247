"""Made-up sessions, a rule at a time, and a sample of the seeded ones in benchmarks/."""

import random
from dataclasses import asdict, replace

import pytest

from benchmarks.findings import false_alarms, wrong
from benchmarks.sessions import FAULTS, prose
from benchtest.analysis.standing import decide
from benchtest.chat.reply import Reply, ToolCall, Usage
from benchtest.findings.examine import examine
from benchtest.findings.results import Results
from benchtest.findings.tool_calls import tool_fault
from benchtest.meter.trace import TracedCall
from benchtest.records.findings import Finding
from benchtest.records.run import Call, Cell, Recipe
from tests.support.runs import make_calls, make_cell

SYSTEM = prose(random.Random(0), 2000)
SCHEMA = {
    "type": "object",
    "properties": {
        "path": {"type": "string", "pattern": "^(a+)+$"},
        "lines": {"type": "integer"},
        "x": {"$ref": "#"},
    },
    "required": ["path"],
}
DEEPENING = [(0, 3), (1, 1.8), (2, 2.5), (3, 3.4), (4, 4.4), (5, 5.4), (6, 6.6), (7, 7.7), (8, 9), (10, 21)]
SHALLOW_TOKENS = (765, 224, 128, 357, 566)
REQUEST = {"tools": [{"type": "function", "function": {"name": "read", "parameters": SCHEMA}}]}


def talk(turns, system=SYSTEM):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "Go."}]
    for turn in range(turns):
        text = prose(random.Random(turn), 300)
        messages += [{"role": "assistant", "content": f"Step {turn}."}, {"role": "user", "content": text}]
    return messages


def grown(sizes):
    texts = [" ".join(prose(random.Random(size), size).split()[:size]) for size in sizes]
    turns = [({"role": "assistant", "content": "Yes."}, {"role": "user", "content": text}) for text in texts]
    return [message for turn in turns for message in turn][1:]


def findings(*steps, pause_s=0, **recipe):
    """A step is the messages, the cached tokens or None, and the wait. A word is a token."""
    calls, trace, now_s = [], [], 0
    for index, (messages, cached, wait_s) in enumerate(steps):
        tokens = sum(len(str(message.get("content")).split()) for message in messages)
        calls.append(
            Call(index, now_s, wait_s + 1, ttft_s=wait_s, prompt_tokens=tokens, cached_tokens=cached)
        )
        trace.append(TracedCall(index, {"messages": messages}, asdict(Reply("Yes."))))
        now_s += wait_s + 1 + pause_s
    return examine(Cell("c001", "f", "m", "h", "t", calls=tuple(calls), recipe=Recipe(**recipe)), trace)


def test_a_sample_of_the_seeded_sessions():
    assert len(list(wrong(range(len(FAULTS))))) <= 1
    assert list(false_alarms(range(6))) == []


def test_a_miss_is_inferred_from_timing_and_says_so():
    (found,) = findings((talk(0), None, 10), (talk(1), None, 1.5), (talk(2), None, 13), (talk(3), None, 1.5))
    assert (found.kind, found.cause, found.shown_by, found.inferred) == (
        "cache-missed",
        "server",
        (1, 2),
        True,
    )
    assert found.cost_s == pytest.approx(11.5, abs=0.1) and "inferred from timing" in found.text


@pytest.mark.parametrize(
    "steps",
    [
        # Reading slows with depth, so at the first prompt's pace the last hit looks like a miss.
        [(talk(n, SYSTEM[:3000]), None, wait_s) for n, wait_s in DEEPENING],
        # The tokens and waits of a real session on Ollama, whose pace tripled within 2,000 tokens.
        [(grown(SHALLOW_TOKENS[: n + 1]), None, wait_s) for n, wait_s in enumerate((6.2, 2.6, 1.8, 5.3, 12))],
        [(talk(n), None, 0.6) for n in range(5)],  # a distant server's fixed wait
        [(talk(n), None, 1.5 if n else 0.1) for n in range(5)],  # the first prompt was already cached
        [(talk(n), (2000 + 300 * n) // 2048 * 2048 * (n > 1), 3) for n in range(9)],  # large blocks
        [(talk(n, f"{n}\n{SYSTEM}"), None, 1.5 if n else 10) for n in range(4)],  # the server drops that line
        [(talk(0), 0, 10), (talk(1), 2001, 1), (talk(2), 2303, 1), (talk(1), 2302, 0.1)],  # a rewind
        [(talk(0), 0, 10), (talk(0, f"{SYSTEM} You are a sub-agent."), 0, 10), (talk(1), 2001, 1)],
    ],
)
def test_healthy_sessions_have_none(steps):
    assert findings(*steps) == ()


def test_with_a_side_request_before_every_miss_the_cause_is_unknown():
    side = ([{"role": "user", "content": "A title, please."}], 0, 0.1)
    (found,) = findings((talk(0), 3, 10), side, (talk(1), 3, 11), side, (talk(2), 3, 13))
    assert (found.kind, found.cause, found.shown_by) == ("cache-evicted", "unknown", (0, 1, 2))


def test_a_changed_prompt_costs_nothing_more_on_a_server_whose_cache_is_off():
    steps = [(talk(n, f"Call {n}. {SYSTEM}"), 0, 10 + n) for n in range(3)]
    assert [found.cause for found in findings(*steps)] == ["agent"]
    (found,) = findings(*steps, prompt_cache=False)
    assert found.cause == "server" and "prompt cache is off" in found.text


def test_a_miss_after_a_long_pause_names_it():
    (found,) = findings((talk(0), 0, 10), (talk(1), 2001, 1), (talk(2), 0, 13), pause_s=600)
    assert "after a pause of 10.0 min" in found.text


def test_a_cache_that_is_known_to_be_off_needs_no_proof_from_the_waits():
    even = [(talk(n), None, 0.5) for n in range(2)]
    assert findings(*even) == () != findings(*even, prompt_cache=False)
    (found,) = findings((talk(0), 0, 10), (talk(1), 0, 4), prompt_cache=False)
    assert (found.reread_tokens, found.inferred) == (2001, False)


def test_a_count_that_is_left_out_when_it_is_zero_is_made_up_for_by_timing():
    (found,) = findings((talk(0), None, 10), (talk(1), 2001, 1.5), (talk(2), None, 13), (talk(3), None, 1.5))
    assert [loss.call for loss in found.losses] == [2]


def test_an_agent_that_sends_one_message_and_no_history_can_change_it_too():
    steps = [([{"role": "user", "content": f"Run {n}. {SYSTEM}"}], 1, 10) for n in range(3)]
    (found,) = findings(*steps)
    assert found.kind == "prefix-changed" and "character 5 of message 1 (a number)" in found.text


def test_what_was_read_again_before_an_edit_is_the_servers_part():
    edited = [*talk(1), {"role": "assistant", "content": "Cut."}, *talk(4)[5:]]
    steps = [(talk(n), 1700 + 302 * n, 1.5) for n in (1, 2, 3)]
    found = findings((talk(0), 0, 10), *steps, (edited, 0, 16))
    assert [f.cause for f in found] == ["server", "agent"]
    assert [f.reread_tokens for f in found] == pytest.approx([2300, 600], rel=0.1)


def test_a_side_request_that_quotes_the_history_is_no_change_to_it():
    history = [*talk(1, "Be brief.")[1:], *talk(9)[4:]]
    side = [{"role": "system", "content": "Name this."}, *history]
    main = [talk(0, "Be brief.")[0], *history]
    assert findings((main[:4], 0, 2), (side, 0, 14), (main, 304, 12)) == ()


def test_a_sliding_window_is_the_agents_change():
    (found,) = findings((talk(3), 1, 15), (talk(4)[:2] + talk(4)[4:], 2001, 5))
    assert "dropped earlier messages from number 3 on" in found.text and found.excerpt.removed == "Step 0."
    assert found.reread_tokens == pytest.approx(600, rel=0.1)


def calling(arguments, name="read"):
    return Reply(tool_calls=(ToolCall("1", name, arguments),))


CALL = '{"name": "read", "arguments": {"path": "a"}}'


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply(f"<tool_call>{CALL}</tool_call>"), "tool-call-as-text server"),
        (Reply(f"<tool_call>{CALL[:-1]}</tool_call>"), "tool-call-as-text model"),
        (Reply(f"```json\n{CALL}\n```"), "tool-call-as-text unknown"),
        (Reply(reasoning=f"So: <tool_call>{CALL}"), "tool-call-as-text unknown"),
        (Reply(finish_reason="tool_calls"), "tool-call-lost server"),
        (Reply(usage=Usage(output_tokens=60)), "tool-call-lost unknown"),
        (calling("{}"), "tool-arguments-invalid model"),
        (calling("{}", "fly"), "tool-arguments-invalid model"),
        (calling('{"path": "a", "lines": "many"}'), "tool-arguments-invalid model"),
        (calling('{"path": "a", "lines": "5"}'), "tool-arguments-invalid unknown"),
        (calling('{"path": "a"'), "tool-arguments-invalid unknown"),
        (calling('{}{"path": "a"}'), "tool-arguments-invalid server"),
        (calling(f'{{"path": "{"a" * 99}!", "lines": null, "x": 1}}'), None),
        (Reply("Write `<tool_call>` to read a file."), None),
        (Reply("Done.", reasoning=f"I could <tool_call>{CALL}"), None),
        (replace(calling('{"pa'), finish_reason="length"), None),
    ],
)
def test_whose_fault_a_reply_is(reply, expected):
    fault = tool_fault(reply, REQUEST)
    assert (fault and f"{fault.kind} {fault.cause}") == expected


def test_requests_of_any_shape_are_examined():
    rng = random.Random(1)
    keys = "role content tool_calls function name arguments type properties required items anyOf text id"

    def junk(depth):
        plain = rng.choice(
            (None, 1, True, "", "assistant", "tool", "system", "read", "Error:", "object", SYSTEM[:900])
        )
        if not depth or rng.random() < 0.4:
            return plain
        return rng.choice(([junk(depth - 1) for _ in range(rng.randrange(3))], message(depth - 1)))

    def message(depth=2):
        return {key: junk(depth) for key in rng.sample(keys.split(), 5)} | {"role": junk(0)}

    kinds = set()
    for _ in range(150):
        pool, calls, trace = [message() for _ in range(6)], [], []
        for index in range(5):
            tools = rng.choice((junk(2), [{"function": {"name": "read", "parameters": message()}}]))
            request = {"messages": [m for m in pool[: index + 2] if rng.random() < 0.9], "tools": tools}
            trace.append(TracedCall(index, request, asdict(calling(rng.choice(('{"text": [1]}', "", "[]"))))))
            counts = {key: rng.choice((None, 0, 1, 900, 5000)) for key in ("prompt_tokens", "cached_tokens")}
            calls.append(Call(index, index, rng.choice((0, 1)), output_tokens=rng.randrange(3), **counts))
        found = examine(Cell("c001", "f", "m", "h", "t", calls=tuple(calls)), trace)
        assert all(0 <= (finding.cost_s or 0) <= 1.001 * len(finding.losses) for finding in found)
        kinds |= {finding.kind for finding in found}
    assert {"cache-missed", "tool-arguments-invalid"} <= kinds


def verdict_on(*contestants):
    rounds = ((name, fields, n) for name, fields in zip("abc", contestants, strict=False) for n in (1, 2, 3))
    cells = [make_cell(at, name, repeat=n, **fields) for at, (name, fields, n) in enumerate(rounds, 1)]
    return decide(cells)[0].reason


def test_only_a_finding_that_explains_the_gap_is_in_the_verdict():
    def missing(cost_s):
        return (Finding("cache-missed", "server", cost_s, "Text from a shared file."),)

    slow = {"calls": make_calls(6, prompt_tokens=2000, caches=False)}
    quick = {"calls": make_calls(6, prompt_tokens=2000)}
    reason = verdict_on(quick, {**slow, "findings": missing(25)})
    assert reason.endswith("b lost 25.0 s to a missed prompt cache, caused by the server, in 3/3 repeats.")
    assert "c lost 25.0 s" in verdict_on(quick, quick, {**slow, "findings": missing(25)})
    assert "lost" not in verdict_on(quick, {**slow, "findings": missing(1)})
    assert "lost" not in verdict_on({**quick, "findings": missing(24)}, {**slow, "findings": missing(25)})

    failed = {
        "status": "error",
        "failure": "tools",
        "findings": (*missing(25), Finding("tool-call-lost", "unknown", 2, "")),
    }
    assert "b lost 2.00 s to a tool call that was never sent, whose cause is unknown" in verdict_on(
        {}, failed
    )


@pytest.mark.parametrize(
    ("result", "is_failure"),
    [
        ("from rooms.diary import ClashError, Diary", False),
        ("  File x\nKeyError: 'a'", True),
        ("unsupported call: x", True),
    ],
)
def test_a_file_that_names_an_error_class_is_no_failure(result, is_failure):
    results, call = Results(), {"id": "1", "function": {"name": "read", "arguments": "{}"}}
    results.add(
        Call(0, 0, 1), [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": result}]
    )
    assert results.succeeded == (set() if is_failure else {0})
