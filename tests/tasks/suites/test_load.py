import copy
import json
import os
import random
import re
import sys

import pytest
import yaml

from benchtest.errors import InputError
from benchtest.tasks.base import TaskSource
from benchtest.tasks.suites.builtin.catalog import BUILT_IN
from benchtest.tasks.suites.load import load_suite, suite_ids
from tests.support.suites import saved
from tests.support.system import ROOT

EXACT = {"type": "exact", "expected": "Zürich"}
TOOL = {"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}
YAML = """\
# Größe: a comment
name: mixed
samples:
  - id: literal   # trailing
    prompt: |
      Zeile 1: "é"

        indented 日本
    system: |-
      a = 1; b | c
    grader: json_schema
    schema: {type: object, required: [a, b], properties: {1: {const: 2024-01-02}}}
  - &shared {prompt: "it's: 42?", expected: "42"}
  - <<: *shared
    grader: numeric
    expected: 20.00
"""


def ours(*questions):
    return {"format": 1, "questions": [{"id": "q", "prompt": "Où?", "grader": EXACT, **q} for q in questions]}


def refusal(home, content, name="mine.json"):
    with pytest.raises(InputError) as caught:
        saved(home, content, name)
    assert str(home.suites / name) in str(caught.value)
    return str(caught.value)


def test_suites_are_found_by_id_name_and_path(home, tmp_path):
    for name in ("mine.json", "quick.json", "twin.json", "twin.YML"):
        saved(home, ours({}), name)
    (home.suites / "notes.txt").touch()
    (home.suites / "._mine.json").touch()
    (tmp_path / "far away é.json").write_text(json.dumps(ours({})))
    assert suite_ids(home) == (*BUILT_IN, "mine", "quick.json", "twin.YML", "twin.json")

    refs = ("mine", "mine.json", "quick", "quick.json", str(tmp_path / "far away é.json"))
    found = [load_suite(ref, TaskSource(home)).info for ref in refs]
    assert [info.id for info in found] == ["mine", "mine", "quick", "quick.json", "far away é"]
    assert [info.private for info in found] == [True, True, False, True, True]
    assert [load_suite(ref, TaskSource(home)) for ref in ("tetris", str(tmp_path), "~nobody-here")] == [
        None
    ] * 3
    with pytest.raises(InputError, match="does not exist"):
        load_suite("missing.json", TaskSource(home))


def test_the_fingerprint_follows_the_questions_and_not_the_title(home):
    plain = saved(home, ours({})).info.fingerprint
    assert saved(home, {**ours({}), "name": "New"}, "other.json").info.fingerprint == plain
    edits = ({"prompt": "Où ?"}, {"max_tokens": 5}, {"grader": {**EXACT, "ignore_case": True}}, {"id": "r"})
    assert len({plain, *(saved(home, ours(edit)).info.fingerprint for edit in edits)}) == 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("mine.json", json.dumps(ours({}), indent=1, ensure_ascii=False)), ("mine.yaml", YAML)],
    ids=["json", "yaml"],
)
def test_a_file_reads_the_same_however_it_was_saved(home, name, text, newline, encoding):
    clean = saved(home, text, name)
    other = saved(home, text.replace("\n", newline).encode(encoding), name)
    assert (other.suite, other.info) == (clean.suite, clean.info)


def test_yaml_keeps_dates_and_keys_as_text(home):
    literal, shared, merged = saved(home, YAML, "mine.yaml").suite.questions
    assert [m.content for m in literal.messages] == ["a = 1; b | c", 'Zeile 1: "é"\n\n  indented 日本\n']
    assert literal.grader.schema["properties"] == {"1": {"const": "2024-01-02"}}
    assert (shared.grader.expected, merged.grader.expected, merged.messages) == ("42", 20, shared.messages)


def test_without_pyyaml_the_message_says_how_to_get_it(home, monkeypatch):
    monkeypatch.setitem(sys.modules, "yaml", None)
    assert "pip install PyYAML" in refusal(home, YAML, "mine.yaml")


def test_an_error_names_the_file_line_question_and_key(home):
    suite = ours({}, {"id": "second", "grader": {"type": "all_of", "graders": [{**EXACT, "strp": True}]}})
    for name, text in (("mine.json", json.dumps(suite, indent=1)), ("mine.yaml", yaml.safe_dump(suite))):
        line = next(number for number, line in enumerate(text.split("\n"), 1) if "strp" in line)
        assert refusal(home, text, name) == (
            f"{home.suites / name}, line {line}: questions[1].grader.graders[0].strp: "
            'in question "second", unknown key. Did you mean "strip"?'
        )


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ({"questions": []}, 'add "format": 1'),
        ({**ours({}), "format": 2}, "format: expected 1"),
        ("3", "this is not a suite"),
        (ours({"grader": None}), "nothing to grade by"),
        (ours({"grader": {"type": "exakt"}}), 'Did you mean "exact"'),
        (ours({"grader": {"type": "contains", "expected": [""]}}), "no empty one"),
        (
            ours({"grader": {"type": "json_schema", "schema": {"format": "email"}}}),
            '"format" is not implemented',
        ),
        (ours({"grader": {"type": "code", "tests": " "}}), "any code would pass"),
        (ours({"grader": {"type": "all_of", "graders": [{"type": "code", "tests": "1"}]}}), "stand alone"),
        (ours({"grader": {"type": "tool_calls", "expected": [{"name": "f"}]}}), 'offers no "tools"'),
        (ours({"grader": {"type": "json", "expected": [float("nan")]}}), "not a finite number"),
        (ours({"tools": [TOOL, TOOL]}), "its own name"),
        (ours({"messages": []}), "but not both"),
        (ours({"max_tokens": 0}), "use 1 or more"),
        (ours({}, {}), "an earlier question has this id"),
        (ours(*({"id": str(n)} for n in range(5001))), "over the limit of 5000"),
        ("[" * 100 + "]" * 100, "nested deeper"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_suite_that_cannot_be_used_is_refused(home, content, said):
    assert said in refusal(home, content)


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "is empty"),
        ("tasks:\n  - id: a\n   prompt: b", "line 3, column 4: not valid YAML"),
        ("tasks:\n  - id: a\n    prompt: b\n    id: c", 'line 4: the key "id" appears twice'),
        ("samples:\n  - expected: yes", "found true"),
        ("samples:\n  - prompt: {{name}}", "a key must be text"),
        ("samples: !!python/name:len", "is not supported"),
        (f"samples: 0x{'f' * 5000}", "over 1000 digits"),
        ("samples: !!int x", "cannot be read"),
        ("samples: é".encode("latin-1"), "not UTF-8"),
        ("samples: &loop [*loop]", "nested deeper"),
        ("[" * 600, "nested deeper"),
        (LAUGHS, "with its aliases filled in"),
        ("#" * (2 * 2**20 + 1), "over the limit of 2 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_so_is_yaml(home, content, said):
    assert said in refusal(home, content, "mine.yaml")


def documented():
    text = (ROOT / "docs/suites.md").read_text(encoding="utf-8")
    return json.loads(re.search(r"```json\n(.*?)```", text, re.DOTALL)[1])


def test_the_example_in_the_docs_loads(home):
    assert len(saved(home, documented()).suite.questions) == len(documented()["questions"])


def mutated(rng, suite):
    suite = copy.deepcopy(suite)
    places, pending = [], [suite]
    while pending:
        holder = pending.pop()
        for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            pending += [holder[key]] if isinstance(holder[key], (dict, list)) else []
    (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
    odd = (None, True, -1, 0.5, 10**400, 1e308, "", "(", "\0", "\ud800", "²", [], {}, [[]], {"$ref": 1})
    if rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = copy.deepcopy(rng.choice((rng.choice(odd), other[other_key])))
    return suite


def fuzz(home, seed, rounds):
    rng = random.Random(seed)
    kinds = ("exact_number", "multiple_choice", "contains_any", "regex", "valid_json", "valid_json_array")
    spec = {"value": "A", "tol": 1, "pattern": "a", "keys": ["a"], "length": 1}
    tasks = [{"id": kind, "prompt": "?", "grader": {"type": kind, **spec}} for kind in kinds]
    tasks[0]["grader"]["value"] = 1
    messages = [{"role": "user", "content": "?"}]
    fresh = [
        {"id": f"q{n}", "category": "c", "messages": messages, "tools": [TOOL], "grader": grader}
        for n, grader in enumerate((EXACT, {"type": "numeric", "expected": 1, "tolerance": 1}))
    ]
    smoke = [{"grader": "sandbox", "test_code": "1", "request_kwargs": {"temperature": 1}}, {"expected": 1}]
    suites = [
        documented(),
        tasks,
        {"schema_version": "1", "name": "n", "questions": fresh},
        {"samples": smoke},
    ]
    loaded = 0
    for _ in range(rounds):
        if rng.random() < 0.8:
            content, name = json.dumps(mutated(rng, rng.choice(suites))), "mine.json"
        else:
            at, scraps = (
                rng.randrange(len(YAML)),
                ("", *"&*!|>{[:-#\"'\n\t\0", "<<: ", "!!map ", "!!seq ", "\\U"),
            )
            content, name = YAML[:at] + rng.choice(scraps) + YAML[at + rng.randrange(9) :], "mine.yaml"
        try:
            loaded += bool(saved(home, content, name).info.fingerprint)
        except InputError as error:
            assert name in str(error)
    return loaded


def test_a_damaged_file_loads_or_is_refused_by_name(home):
    rounds = int(os.environ.get("BENCHTEST_FUZZ_ROUNDS", 1200))
    assert rounds / 12 < fuzz(home, seed=1, rounds=rounds) < rounds * 11 / 12
