"""homebench 0.11's task packs, with its meanings. Unknown keys are ignored, as it ignores them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from benchtest.codec import Json, ShapeError, decode, suggest
from benchtest.grading.answers.base import Grader
from benchtest.grading.answers.choice import Choice
from benchtest.grading.answers.judge import Rubric
from benchtest.grading.answers.number import Number
from benchtest.grading.answers.structured import JsonSchema
from benchtest.grading.answers.text import Contains, Regex
from benchtest.tasks.suites.formats.common import Scalar, chat, needed, number, read_questions, under
from benchtest.tasks.suites.suite import Question, Suite

_JUDGED = ("judge", "open")
_STRICT = ("exact_number", "multiple_choice", "contains_any", "regex", "valid_json", "valid_json_array")


@dataclass(frozen=True)
class _Spec:
    type: str | None = None
    value: Scalar | tuple[Scalar, ...] | None = None
    values: Scalar | tuple[Scalar, ...] | None = None
    tol: Scalar = 1e-6
    pattern: Scalar | None = None
    ignorecase: bool = True
    keys: tuple[str, ...] | None = None
    length: int | None = None


@dataclass(frozen=True)
class _Task:
    id: str | int
    prompt: str
    category: str | None = None
    grader: _Spec | None = None
    max_tokens: int = 256
    reference: Scalar | None = None


def read(data: Json | list[Any]) -> Suite:
    if isinstance(data, list):
        return Suite("", "", read_questions(data, (), _question))
    name, description = (str(data.get(key) or "") for key in ("name", "description"))
    return Suite(name, description, read_questions(data["tasks"], ("tasks",), _question))


def _question(data: Json, _: int) -> Question:
    task = decode(_Task, data, strict=False)
    with under("grader"):
        grader = _grader(task.grader or _Spec())
    return Question(
        id=str(task.id),
        category=(task.category or "custom") if grader else "open",
        messages=chat(task.prompt),
        grader=grader,
        rubric=None if grader else Rubric(reference=None if task.reference is None else str(task.reference)),
        max_tokens=task.max_tokens,
    )


def _grader(spec: _Spec) -> Grader | None:
    if not spec.type or spec.type in _JUDGED:
        return None
    if spec.type == "exact_number":
        with under(tolerance="tol"):
            return Number(number(str(needed(spec.value, "value")), "value"), number(spec.tol, "tol"))
    if spec.type == "multiple_choice":
        letter = str(needed(spec.value, "value")).strip().upper()
        with under(expected="value"):
            return decode(Choice, {"expected": letter, "read": "first"})
    if spec.type == "contains_any":
        values = needed(spec.value if spec.values is None else spec.values, "values")
        texts = tuple(map(str, values if isinstance(values, tuple) else (values,)))
        with under(expected="value" if spec.values is None else "values"):
            return Contains(texts, need="any", ignore_case=True)
    if spec.type in ("regex", "regex_match"):
        return Regex(str(needed(spec.pattern, "pattern")), ignore_case=spec.ignorecase)
    if spec.type == "valid_json":
        return JsonSchema({"required": list(spec.keys or ())}, find="object")
    if spec.type == "valid_json_array":
        if (spec.length or 0) < 0:
            raise ShapeError(("length",), "use 0 or more")
        limits = {} if spec.length is None else {"minItems": spec.length, "maxItems": spec.length}
        return JsonSchema(limits, find="array")
    raise ShapeError(("type",), f'there is no grader "{spec.type}". {suggest(spec.type, _STRICT + _JUDGED)}')
