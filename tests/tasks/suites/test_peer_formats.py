"""Each of the three other tools keeps its own meaning, also where they give one idea different verdicts."""

import pytest

from benchtest.errors import InputError
from benchtest.grading.answers.base import Answer
from tests.support.scripted import ScriptedServer, says
from tests.support.suites import SuiteSession, calling, sandbox, saved

ASK = [{"role": "user", "content": "?"}]
TOOL = {"type": "function", "function": {"name": "f", "description": "d", "parameters": {"type": "object"}}}


def homebench(*tasks):
    return {"tasks": [{"id": "q", "prompt": "?", **task} for task in tasks]}


def freshbench(*questions):
    plain = {"id": "q", "category": "c", "messages": ASK, "grader": {"type": "exact", "expected": "x"}}
    return {"schema_version": "1", "name": "n", "questions": [{**plain, **q} for q in questions]}


def smokebench(*samples):
    return {"samples": list(samples)}


def grade(home, suite, answer):
    answer = Answer(answer, sandbox=sandbox(home)) if isinstance(answer, str) else calling(*answer)
    return saved(home, suite).suite.questions[0].grader.grade(answer)


def check(home, suite, passing, failing):
    verdicts = [grade(home, suite, answer).passed for answer in passing + failing]
    assert verdicts == [True] * len(passing) + [False] * len(failing)


def ran(home, suite, judge_says=None):
    with ScriptedServer(says("x")) as server, ScriptedServer(says(judge_says or "")) as judge:
        session = SuiteSession(home, server, judge=judge if judge_says else None)
        task = saved(home, suite)
        return task.run(session), server.requests, judge.requests, task.info.warnings


@pytest.mark.parametrize(
    ("grader", "passing", "failing"),
    [
        (
            {"type": "exact_number", "value": 1234},
            ["7 so 1,234.", "1234.000001"],
            ["1234 or 7", "1234.00001"],
        ),
        ({"type": "exact_number", "value": "-2.5", "tol": "1e-1"}, ["it is -2.6"], ["2.5", "-2.7"]),
        ({"type": "exact_number", "value": 3}, ["3e0"], ["1e3", "1-3"]),
        ({"type": "exact_number", "value": 0.5}, [".5"], ["5"]),
        (
            {"type": "multiple_choice", "value": "B"},
            ["Not A. ANSWER: B", "The answer is b.", "B, not A"],
            ["A or B", "B or C"],
        ),
        ({"type": "multiple_choice", "value": "e"}, ["I say E"], ["F", "Every"]),
        ({"type": "contains_any", "values": ["Oslo", 1969]}, ["in OSLO", "1969"], ["Bergen"]),
        ({"type": "contains_any", "value": "Oslo"}, ["oslo"], ["o"]),
        ({"type": "contains_any", "value": ["a", "b"]}, ["B"], ["c"]),
        ({"type": "regex", "pattern": "a.c"}, ["x ABC y"], ["a\nc"]),
        ({"type": "regex_match", "pattern": "b", "ignorecase": False}, ["abc"], ["B"]),
        ({"type": "valid_json"}, ["Here: {} done"], ["[1]", "{oops}"]),
        (
            {"type": "valid_json", "keys": ["a"]},
            ['So {"a": {"b": 1}}.', 'As {this}:\n```json\n{"a": 1}\n```'],
            ['{"b": {"a": 1}}', '{"a": 1} and {"a": 2}'],
        ),
        ({"type": "valid_json_array"}, ["Here: []"], ["{}"]),
        (
            {"type": "valid_json_array", "length": 2},
            ["So [1, [2]].", "[x]\n```\n[1,2]\n```"],
            ["[1]", "[1,2,3]"],
        ),
    ],
)
def test_homebench_graders(home, grader, passing, failing):
    check(home, homebench({"grader": grader}), passing, failing)


def test_homebench_defaults_bare_list_and_unknown_keys(home):
    tasks = homebench({"grader": {"type": "regex", "pattern": "x", "new": 1}, "new": 1})["tasks"]
    outcome, (request,), _, _ = ran(home, tasks)
    assert (request["max_tokens"], request["temperature"], request["seed"]) == (256, 0, 42)
    assert [(q.category, q.passed) for q in outcome.detail.questions] == [("custom", True)]


@pytest.mark.parametrize(
    "task", [{}, {"grader": {"type": "judge"}}, {"grader": {"type": "open"}}, {"grader": {}}]
)
def test_homebench_skips_a_task_for_the_judge_when_there_is_none(home, task):
    outcome, requests, _, _ = ran(home, homebench({"category": "mine", **task}))
    (result,) = outcome.detail.questions
    assert (requests, result.category, result.passed, result.judge_passed) == ([], "open", None, None)


@pytest.mark.parametrize(
    ("suite", "mark", "score", "passed"),
    [
        (homebench({"reference": "the truth"}), 3, 0.5, True),
        (homebench({"reference": "the truth"}), 2, 0.25, False),
        (smokebench({"grader": "judge", "rubric": "the truth"}), 3, 0.6, True),
        (smokebench({"grader": "judge", "reference": "the truth"}), 2, 0.4, False),
    ],
)
def test_each_judge_keeps_its_scale_and_stays_out_of_the_score(home, suite, mark, score, passed):
    outcome, _, (asked,), _ = ran(home, suite, f"Score: {mark}")
    (result,) = outcome.detail.questions
    assert (result.judge_score, result.judge_passed, result.passed) == (score, passed, None)
    assert (outcome.works, outcome.failure) == (None, None)
    assert "the truth" in asked["messages"][0]["content"]


F1, F2, G = ("f", {"a": 1}), ("f", {"a": 2}), ("g", {})
TWO_CALLS = {"type": "tool_calls", "expected": [{"name": n, "arguments": a} for n, a in (F1, F2)]}


@pytest.mark.parametrize(
    ("grader", "passing", "failing"),
    [
        ({"type": "exact", "expected": "Oslo"}, [" OSLO\n"], ["Oslo."]),
        (
            {"type": "exact", "expected": "Oslo", "case_sensitive": True, "strip": False},
            ["Oslo"],
            ["oslo", "Oslo "],
        ),
        ({"type": "one_of", "expected": ["a", "b"]}, [" B"], ["a b"]),
        ({"type": "one_of", "expected": ["a"], "case_sensitive": True, "strip": False}, ["a"], ["A", " a"]),
        ({"type": "contains_all", "expected": ["a", "b"]}, ["B and A"], ["a"]),
        ({"type": "contains_all", "expected": ["a"], "case_sensitive": True}, ["cat"], ["CAT"]),
        ({"type": "regex", "pattern": "a.c$"}, ["x abc"], ["ABC", "a\nc", "abc\nd"]),
        ({"type": "regex", "pattern": "a.c$", "flags": ["IGNORECASE"]}, ["ABC"], ["a\nc", "abc\nd"]),
        ({"type": "regex", "pattern": "a.c$", "flags": ["MULTILINE"]}, ["abc\nd"], ["ABC", "a\nc"]),
        ({"type": "regex", "pattern": "a.c$", "flags": ["DOTALL"]}, ["a\nc"], ["ABC", "abc\nd"]),
        (
            {"type": "numeric", "expected": 1234},
            [" 1234.0\n", "1.234e3"],
            ["So 1234", "1,234", "1234.0000001"],
        ),
        ({"type": "numeric", "expected": 20.0, "tolerance": 0.5}, ["20.5"], ["20.6"]),
        (
            {"type": "json", "expected": {"a": 1}},
            ['{ "a":1 }', '```json\n{"a": 1}\n```'],
            ['So {"a": 1}', "{}"],
        ),
        ({"type": "json", "expected": None}, ["null"], ["So:\n```\nnull\n```"]),
        ({"type": "json_schema", "schema": {"type": "array"}}, ["[]", "```\n[1]\n```"], ["So []", "{}"]),
        (TWO_CALLS, [[F1, F2]], [[F2, F1], [F1], [F1, F2, G], "text"]),
        ({**TWO_CALLS, "ordered": False}, [[F2, F1]], [[F1, F1], [F2, G, F1]]),
        ({**TWO_CALLS, "allow_additional": True}, [[F1, F2, G]], [[G, F1, F2], [F1, G, F2]]),
        ({**TWO_CALLS, "ordered": False, "allow_additional": True}, [[G, F2, F1]], [[G, F2]]),
    ],
)
def test_freshbench_graders(home, grader, passing, failing):
    check(home, freshbench({"grader": grader}), passing, failing)


@pytest.mark.parametrize(
    ("grader", "answer", "partial"),
    [
        ({"type": "contains_all", "expected": ["a", "b", "c", "d"]}, "a b c", 0.75),
        ({"type": "json", "expected": {"a": [1, 2], "b": 1}}, '{"a": [1, 3], "b": 1, "c": 0}', 0.5),
        ({"type": "json", "expected": {"a": 1}}, "[1]", 0),
        ({"type": "tool_calls", "expected": [{"name": "f", "arguments": {"a": 1, "b": 1}}]}, [F1], 0.7),
        (TWO_CALLS, [F1, ("g", {"a": 2})], 0.5),
    ],
)
def test_freshbench_partial_credit_is_never_a_pass(home, grader, answer, partial):
    found = grade(home, freshbench({"grader": grader}), answer)
    assert (found.passed, found.partial) == (False, pytest.approx(partial))


def test_freshbench_sends_its_messages_and_tools_with_no_cap_of_its_own(home):
    messages = [{"role": role, "content": "x"} for role in ("system", "user", "assistant", "user")]
    dated = {"type": "object", "properties": {"day": {"type": "string", "format": "date"}}}
    tool = {"type": "function", "function": {**TOOL["function"], "parameters": dated, "strict": True}}
    request = ran(home, freshbench({"messages": messages, "tools": [tool], "tags": ["t"]}))[1][0]
    assert (request["messages"], request["tools"], request["tool_choice"]) == (messages, [tool], "auto")
    assert request["max_tokens"] == 16384


def test_defaults_are_filled_in_before_the_fingerprint(home):
    graders = ({}, {"strip": True, "case_sensitive": False}, {"strip": False})
    suites = (freshbench({"grader": {"type": "exact", "expected": "x", **more}}) for more in graders)
    bare, spelled_out, changed = (saved(home, suite).info.fingerprint for suite in suites)
    assert bare == spelled_out != changed
    assert len(bare) == 16


SCHEMA = {"required": ["a"]}
DOUBLE = "def f(n): return 2 * n"


@pytest.mark.parametrize(
    ("sample", "passing", "failing"),
    [
        ({"expected": "Oslo"}, [" Oslo\n"], ["oslo"]),
        ({"grader": "exact", "expected": 42}, ["42"], ["42.0"]),
        ({"grader": "contains", "expected": "Oslo"}, ["in Oslo."], ["in oslo"]),
        ({"grader": "regex", "expected": "a.c"}, ["x a\nc"], ["ABC"]),
        ({"grader": "numeric", "expected": "234"}, ["1,234", "7 so 234.001"], ["234.002", "234 or 7"]),
        ({"grader": "numeric", "expected": 1234}, ["1234"], ["1,234"]),
        (
            {"grader": "json_schema", "schema": SCHEMA},
            ['{"a": 1}', 'As {this}:\n```json\n{"a": 1}\n```', 'So {"a": 1}.'],
            ['{"b": 1}', "[1]"],
        ),
        ({"grader": "json_schema", "schema": '{"type": "array"}'}, [], ["[1]"]),
        ({"grader": "rouge_l", "expected": "a b c d"}, ["a x c y"], ["a x c y z", "d c b a"]),
        ({"grader": "cosine", "expected": "a b c d"}, ["D C B A", "a b"], ["a b x", ""]),
        (
            {"grader": "sandbox", "test_code": "assert f(2) == 4"},
            [DOUBLE, f"```python\nif __name__ == '__main__':\n    {DOUBLE}\n```"],
            [f"```\nf = abs\n```\n```\n{DOUBLE}\n```"],
        ),
    ],
)
def test_smokebench_graders(home, sample, passing, failing):
    check(home, smokebench(sample), passing, failing)


def test_smokebench_defaults_repeated_ids_and_unknown_graders(home):
    odd = {"id": "a", "grader": "fuzzy", "expected": "x", "new": 1, "tags": {"level": "easy"}}
    tuned = {"id": "a", "system": "s", "prompt": "p", "request_kwargs": {"max_tokens": 9, "temperature": 0.5}}
    samples = (odd, tuned, {"grader": "json_schema", "schema": SCHEMA}, {"grader": "judge"})
    outcome, requests, _, warnings = ran(home, smokebench(*samples))
    assert [(q.id, q.passed, q.judge_passed) for q in outcome.detail.questions] == [
        ("a", True, None),
        ("a#2", False, None),
        ("custom-3", False, None),
        ("custom-4", None, False),
    ]
    assert [(r["max_tokens"], r["temperature"], r.get("response_format")) for r in requests] == [
        (4096, 0, None),
        (9, 0.5, None),
        (4096, 0, {"type": "json_object"}),
    ]
    assert [message["role"] for message in requests[1]["messages"]] == ["system", "user"]
    assert warnings == ('Question "a": "fuzzy" is no grader, so it is graded as exact.',)


@pytest.mark.parametrize(
    ("suite", "said"),
    [
        ({"tasks": []}, "tasks: expected a list of at least one"),
        ({"tasks": [{"id": "q"}]}, 'tasks[0]: in question "q", the key "prompt" is missing'),
        (homebench({"grader": {"type": "fuzzy"}}), "tasks[0].grader.type: "),
        (homebench({"grader": {"type": "multiple_choice", "value": "F"}}), "tasks[0].grader.value: "),
        (homebench({"grader": {"type": "exact_number", "value": "1,5"}}), "expected a number"),
        (homebench({}, {}), "tasks[1].id: "),
        ({**freshbench({}), "schema_version": 1}, 'schema_version: expected "1"'),
        ({**freshbench({}), "new": 1}, "new: unknown key"),
        (freshbench({"new": 1}), "questions[0].new: "),
        (freshbench({"grader": {"type": "exact", "expected": "x", "flags": []}}), "grader.flags: "),
        (freshbench({"grader": {"type": "fuzzy"}}), "grader.type: "),
        (freshbench({"grader": None}), "questions[0].grader: "),
        (freshbench({}, {}), "questions[1].id: "),
        (freshbench({"id": "Q"}), "lower-case"),
        (freshbench({"id": "-q"}), "lower-case"),
        (freshbench({"messages": [{"role": "tool", "content": ""}]}), "messages[0].role: "),
        (
            freshbench({"tools": [{"function": {"name": "f", "parameters": {"type": 3}}}]}),
            "parameters.type: ",
        ),
        (
            smokebench({"grader": "regex", "expected": "("}),
            "samples[0].expected: in question 1, not a regular",
        ),
        (smokebench({"grader": "sandbox", "test_code": "assert ("}), "samples[0].test_code: "),
        (smokebench({"grader": "json_schema", "schema": '{"format": "x"}'}), "schema.format: "),
        (smokebench({"request_kwargs": {"model": "m"}}), "request_kwargs.model: "),
    ],
)
def test_an_error_uses_the_files_own_keys(home, suite, said):
    with pytest.raises(InputError) as caught:
        saved(home, suite)
    assert said in str(caught.value)
