"""smokebench 1.1's custom benchmarks, with its meanings. Unknown keys are ignored, as it ignores them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from benchtest.codec import Json, ShapeError, decode
from benchtest.errors import InputError
from benchtest.files import parse_json
from benchtest.grading.answers.base import Grader
from benchtest.grading.answers.code import Code
from benchtest.grading.answers.judge import DEFAULT_RUBRIC, Rubric
from benchtest.grading.answers.number import Number
from benchtest.grading.answers.overlap import Cosine, RougeL
from benchtest.grading.answers.structured import JsonSchema
from benchtest.grading.answers.text import Contains, Exact, Regex
from benchtest.tasks.suites.formats.common import Scalar, chat, needed, number, read_questions, under
from benchtest.tasks.suites.suite import Question, Suite

MAX_TOKENS = 4096
TOLERANCE = 0.001

_GRADERS = ("exact", "contains", "regex", "numeric", "json_schema", "rouge_l", "cosine", "judge", "sandbox")
_OURS_TO_SET = ("model", "messages", "stream", "stream_options", "n")


@dataclass(frozen=True)
class _Sample:
    id: str | int | None = None
    prompt: str = ""
    system: str | None = None
    grader: str | None = None
    expected: Scalar | None = None
    schema: Json | str | None = None
    rubric: str | None = None
    reference: Scalar | None = None
    test_code: str | None = None
    request_kwargs: Json | None = None


@dataclass(frozen=True)
class _Sampling:
    max_tokens: int = MAX_TOKENS
    temperature: float = 0


def read(data: Json) -> Suite:
    name = str(data.get("name") or "custom")
    uses: Counter[str] = Counter()
    warnings = []

    def question(item: Json, position: int) -> Question:
        sample = decode(_Sample, item, strict=False)
        own_id = f"{name[:80]}-{position}" if sample.id is None else str(sample.id)
        uses[own_id] += 1
        if sample.grader and sample.grader not in _GRADERS:
            warnings.append(f'Question "{own_id}": "{sample.grader}" is no grader, so it is graded as exact.')
        # smokebench accepts an id twice, but models are compared by id.
        return _question(sample, own_id if uses[own_id] == 1 else f"{own_id}#{uses[own_id]}")

    questions = read_questions(data["samples"], ("samples",), question)
    return Suite(name, str(data.get("description") or ""), questions, tuple(warnings))


def _question(sample: _Sample, question_id: str) -> Question:
    request = dict(sample.request_kwargs or {})
    with under("request_kwargs"):
        max_tokens = decode(_Sampling, request, strict=False).max_tokens
        if taken := [key for key in request if key in _OURS_TO_SET]:
            raise ShapeError((taken[0],), "benchtest sets this for every request. Remove it")
    request.pop("max_tokens", None)
    if sample.grader == "json_schema":
        request.setdefault("response_format", {"type": "json_object"})
    messages = chat(sample.prompt, sample.system)
    if sample.grader == "judge":
        reference = None if sample.reference is None else str(sample.reference)
        rubric = Rubric(sample.rubric or DEFAULT_RUBRIC, reference, scale="fifths", fails_unjudged=True)
        return Question(question_id, "custom", messages, None, rubric, max_tokens, request)
    with under(pattern="expected", tests="test_code"):
        return Question(question_id, "custom", messages, _grader(sample), None, max_tokens, request)


def _grader(sample: _Sample) -> Grader:
    if sample.grader == "json_schema":
        return JsonSchema(_schema(needed(sample.schema, "schema")), find="object")
    if sample.grader == "sandbox":
        return Code(needed(sample.test_code, "test_code"), as_script=True)
    expected = "" if sample.expected is None else str(sample.expected)
    if sample.grader == "contains":
        return Contains((expected,))
    if sample.grader == "regex":
        return Regex(str(needed(sample.expected, "expected")), dot_all=True)
    if sample.grader == "numeric":
        return Number(number(expected, "expected"), TOLERANCE, thousands=False)
    if sample.grader == "rouge_l":
        return RougeL(expected)
    return Cosine(expected) if sample.grader == "cosine" else Exact(expected)


def _schema(written: Json | str) -> object:
    try:
        return parse_json(written, "the text") if isinstance(written, str) else written
    except InputError as error:
        raise ShapeError(("schema",), str(error)) from None
