"""Each agent's reader, on output captured from the real agent."""

import itertools
import json
import random
import re
from pathlib import Path

import pytest

from benchtest.harnesses import narration, output
from benchtest.harnesses.agents.aider import AIDER
from benchtest.harnesses.agents.claude import CLAUDE
from benchtest.harnesses.agents.codex import CODEX
from benchtest.harnesses.agents.hart import HART
from benchtest.harnesses.agents.opencode import OPENCODE
from benchtest.harnesses.agents.pi import PI
from benchtest.harnesses.agents.qwen import QWEN
from benchtest.harnesses.narration import Narrator
from benchtest.harnesses.output import Output

WIRE = Path(__file__).with_name("wire")
DRIVERS = {"pi": PI, "opencode": OPENCODE, "opencode2": OPENCODE, "aider": AIDER}
VENDORS = {"claude": CLAUDE, "codex": CODEX, "qwen": QWEN}
CAPTURES = sorted(path.relative_to(WIRE).as_posix() for path in WIRE.glob("*/*"))


def tell(driver, *pieces):
    feed = []
    told = Narrator(lambda kind, text: feed.append((kind, text)), Path("/w"))
    printed = Output(lambda lines: driver.read(lines, told))
    for piece in pieces:
        printed.feed(piece)
    printed.finish()
    told.flush()
    return told, feed


def replay(capture):
    return tell((DRIVERS | VENDORS)[capture.partition("/")[0]], (WIRE / capture).read_bytes())


def of_kind(feed, kind):
    return [text for said, text in feed if said == kind]


def lines(*events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


@pytest.mark.parametrize("name", ["pi/success", "pi/success-0.73", "opencode/success", "opencode2/success"])
def test_a_build_is_told_with_thinking_chat_targets_and_tokens(name):
    told, feed = replay(f"{name}.jsonl")
    assert of_kind(feed, "thinking") == ["Let me plan this."] * 3
    assert of_kind(feed, "chat")[:2] == ["Writing index.html.", "Writing app.js."]
    assert of_kind(feed, "tool") == ["write index.html", "write app.js"]
    assert of_kind(feed, "step") == [
        "step 1: 1,000 tokens in, 50 out",
        "step 2: 1,100 tokens in (400 cached), 50 out",
        "step 3: 1,200 tokens in (400 cached), 50 out",
    ]
    assert (told.tool_calls, told.failed_tool_calls, told.error, told.truncated) == (2, 0, None, False)
    assert told.finished == (name != "pi/success-0.73")  # which has no closing event


@pytest.mark.parametrize("name", ["success", "success-diff-format"])
def test_aiders_edits_count_as_its_tool_calls(name):
    told, feed = replay(f"aider/{name}.txt")
    assert of_kind(feed, "thinking") == ["Let me plan this."]
    assert of_kind(feed, "chat")[0].startswith("Here are the files.\n\nindex.html\n```")
    assert of_kind(feed, "tool") == ["edit app.js", "edit index.html"]
    assert "by aider's estimate" in of_kind(feed, "step")[0]
    assert (told.tool_calls, told.failed_tool_calls) == (2, 0)


@pytest.mark.parametrize(
    ("agent", "reason"),
    [
        ("pi", "read failed: ENOENT"),
        ("opencode", "glob failed: ripgrep"),
        ("opencode2", "write failed: Perm"),
    ],
)
def test_a_failed_tool_is_counted_with_its_reason(agent, reason):
    told, feed = replay(f"{agent}/tool-error.jsonl")
    assert told.failed_tool_calls == 1
    assert of_kind(feed, "warning")[0].startswith(reason)


@pytest.mark.parametrize(
    ("tool", "metadata", "failed"),
    [
        ("bash", {"exit": 0}, 0),
        ("bash", {"exit": 1}, 1),
        ("shell", {"metadata": {"exit": 2}}, 1),
        ("invalid", {}, 1),
    ],
)
def test_opencodes_completed_failures_count_as_they_do_for_other_agents(tool, metadata, failed):
    state = {"status": "completed", "input": {"filePath": "/w/a.js"}, "metadata": metadata}
    told, feed = tell(OPENCODE, lines({"type": "tool_use", "part": {"tool": tool, "state": state}}))
    assert (told.tool_calls, told.failed_tool_calls, feed[0]) == (1, failed, ("tool", f"{tool} a.js"))


@pytest.mark.parametrize("agent", DRIVERS)
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("server-500", "mock internal failure"),
        ("context-overflow", "exceeds the"),
        ("connection-refused", "onn"),
    ],
)
def test_the_agents_complaint_is_kept(agent, fault, words):
    told, feed = replay(f"{agent}/{fault}.{'txt' if agent == 'aider' else 'jsonl'}")
    assert words in told.error.replace("ECONN", "conn")
    assert of_kind(feed, "error")[-1] == told.error
    assert told.tool_calls == 0


@pytest.mark.parametrize(
    "name",
    [
        "pi/output-limit.jsonl",
        "opencode/output-limit.jsonl",
        "aider/output-limit.txt",
        "claude/output-limit.jsonl",
    ],
)
def test_a_reply_at_the_output_cap_is_truncated(name):
    assert replay(name)[0].truncated


def test_compaction_is_neither_a_failure_nor_the_end():
    told, feed = replay("opencode/compaction-excerpt.jsonl")
    assert "[removed]" not in of_kind(feed, "chat")
    assert (told.error, told.finished) == (None, False)
    assert "pi is compacting its conversation." in of_kind(replay("pi/compaction-excerpt.jsonl")[1], "info")


@pytest.mark.parametrize(
    ("agent", "verb", "last_step"),
    [
        ("claude", "Write", "step 3: 1,000 tokens in (400 cached), 4 out"),
        ("qwen", "write_file", "step 3: 1,000 tokens in (400 cached), 4 out"),
        ("codex", "patch", "step 1: 3,000 tokens in (800 cached), 104 out, over all its calls"),
    ],
)
def test_a_vendors_agent_is_told_when_it_builds_and_when_it_fails(agent, verb, last_step):
    told, feed = replay(f"{agent}/success.jsonl")
    assert of_kind(feed, "tool") == [f"{verb} index.html", f"{verb} app.js"]
    assert (of_kind(feed, "chat"), of_kind(feed, "step")[-1]) == (["Here they are."], last_step)
    assert (told.failed_tool_calls, told.error, told.finished, told.pending) == (0, None, True, {})
    told, feed = replay(f"{agent}/tool-error.jsonl")
    assert (told.tool_calls, told.failed_tool_calls) == (2, 2)
    assert "No such file" in told.tool_failures and "no_such_tool" in of_kind(feed, "warning")[1]
    assert re.search("too long|context", replay(f"{agent}/context-overflow.jsonl")[0].error)


def test_harts_events():
    told, feed = tell(
        HART,
        lines(
            {"type": "thinking", "text": "Hm."},
            {"type": "tool", "name": "edit", "target": "a.js", "ok": False, "error": "old is empty."},
            {"type": "step", "prompt_tokens": None, "output_tokens": None},
            {"type": "notice", "text": "compacted"},
            {"type": "error", "message": "stuck"},
            {"type": "done", "reason": "deadline"},
        ),
    )
    assert [kind for kind, _ in feed] == ["thinking", "tool", "warning", "step", "info", "error"]
    assert of_kind(feed, "step") == ["step 1: no token counts"]
    assert (told.tool_calls, told.failed_tool_calls, told.error, told.finished) == (1, 1, "stuck", True)
    assert told.out_of_time


@pytest.mark.parametrize("capture", CAPTURES)
def test_narration_does_not_depend_on_how_the_output_is_split(capture):
    data, chance = (WIRE / capture).read_bytes(), random.Random(capture)
    cuts = [0, *sorted(chance.sample(range(len(data)), 60)), len(data)]
    pieces = [data[start:end] for start, end in itertools.pairwise(cuts) if end > start]
    assert tell((DRIVERS | VENDORS)[capture.partition("/")[0]], *pieces)[1] == replay(capture)[1]


@pytest.mark.parametrize("agent", ["pi", "opencode", "opencode2"])
def test_events_of_any_shape_are_passed_over(agent):
    chance = random.Random(1)

    def damaged(value):
        if chance.random() < 0.06:
            return chance.choice([None, 7, 1e999, "x", [], [1], {}, True])
        if isinstance(value, dict):
            return {key: damaged(item) for key, item in value.items()}
        return [damaged(item) for item in value] if isinstance(value, list) else value

    events = [
        json.loads(line) for path in (WIRE / agent).iterdir() for line in path.read_bytes().splitlines()
    ]
    for _ in range(15):
        noise = lines(*map(damaged, events)) + b'{"a":' * 5000 + b'\n{"\xff\n'
        told, feed = tell(DRIVERS[agent], noise, (WIRE / agent / "server-500.jsonl").read_bytes())
        assert "mock internal failure" in told.error
        assert all(isinstance(text, str) for _, text in feed)


def test_a_models_terminal_codes_do_not_reach_the_feed():
    _, feed = tell(HART, lines({"type": "text", "text": "a\x1b[2J\x07b\ud800"}))
    assert feed == [("chat", "ab")]


def test_a_flood_of_events_is_counted_but_not_all_told():
    told, feed = tell(HART, lines({"type": "tool", "name": "list", "target": "", "ok": True}) * 20_000)
    assert told.tool_calls == 20_000
    assert narration.BURST_LINES <= len(feed) < 2000
    assert len(of_kind(feed, "warning")) == 1


def test_the_event_after_an_endless_line_is_read():
    endless = [b'{"type":"text","text":"'] + [b"x" * 65536] * (output.MAX_LINE_BYTES // 65536 + 5)
    _, feed = tell(HART, *endless, b'"}\n' + lines({"type": "text", "text": "after"}))
    assert feed == [("chat", "after")]
