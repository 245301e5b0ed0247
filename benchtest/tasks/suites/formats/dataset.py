"""A suite of plain rows, as in GSM8K, MMLU, HumanEval or a sheet. The answer chooses the grader."""

from __future__ import annotations

import ast
import json
import re
import sys
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from benchtest.codec import ShapeError, decode
from benchtest.grading.answers.base import Answer
from benchtest.grading.answers.choice import Choice
from benchtest.grading.answers.code import Code
from benchtest.grading.answers.judge import DEFAULT_RUBRIC, Rubric
from benchtest.grading.answers.number import Number
from benchtest.grading.answers.schema import show
from benchtest.grading.answers.text import Contains, Regex
from benchtest.grading.answers.wording import as_typed, composed
from benchtest.tasks.suites.formats.common import MAX_NAME_CHARS, chat
from benchtest.tasks.suites.formats.rows import CHOICE_COLUMNS, LETTERS, Row, read_rows
from benchtest.tasks.suites.suite import Question, Suite
from benchtest.text import listed

# No model would hit on the very words of a longer answer.
MAX_ANSWER_WORDS = 6
MAX_ANSWER_CHARS = 100

_ASK_NUMBER = 'End your reply with "Answer:" and the number, in digits, with a point before any decimals.'
_ASK_LETTER = 'End your reply with "Answer:" and the letter of the right option.'
_ASK_TEXT = "Reply with the answer alone."
_ASK_CODE = "Complete this Python function. Reply with the whole function in one code block."

_WORKED = re.compile(r"(?:\A|\s)#### *(-?[\d,.]+)\Z")  # how a solution in GSM8K ends
_AMOUNT = re.compile(r"(-?)[$€£]? ?(-?\.?\d[\d., ']{0,30}?)([eE][-+]?\d\d?)? ?[%$€£]?")
_QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
_IMPORTED = re.compile(r"^\s*(?:import (\w+)|from (\w+)[\w.]* import )", re.MULTILINE)
_YES_NO = (("yes", "true"), ("no", "false"))

_Reading = Callable[[Row, str, Sequence[str]], int | None]


def read(data: bytes, source: str) -> Suite:
    rows = read_rows(data, source)
    listing = [(row, options) for row in rows if (options := _options(row))]
    picks = {row.place: (options, at) for (row, options), at in zip(listing, _picks(listing), strict=True)}
    ids = [str(row.values.get("id", "")).strip()[:MAX_NAME_CHARS] for row in rows]
    if not all(ids) or len(set(ids)) < len(ids):
        ids = [str(position) for position in range(1, len(rows) + 1)]
    questions = []
    for question_id, row in zip(ids, rows, strict=True):
        if "entry_point" in row.values:
            question = _function(row)
        else:
            question = _choice(row, *picks[row.place]) if row.place in picks else _open(row)
        category = str(row.values.get("category", question.category)).strip().lower()[:MAX_NAME_CHARS]
        questions.append(replace(question, id=question_id, category=category))
    judged = [
        row.place.rpartition(" ")[2] for row, q in zip(rows, questions, strict=True) if q.grader is None
    ]
    warning = (
        f"Only a judge can grade an answer of over {MAX_ANSWER_WORDS} words, as on line {listed(judged)}. "
        "Without one, those questions are skipped."
    )
    return Suite("", "", tuple(questions), (warning,) if judged else ())


def _text(row: Row, role: str, value: Any = None) -> str:
    value = row.values.get(role) if value is None else value
    if value is None:
        raise row.error(f"there is no {role}. Fill it in, or remove the line")
    if isinstance(value, (dict, list)):
        raise row.error(f"expected text or a number as the {role}, found {show(value)}")
    # Text that was copied from a web page has no-break spaces, which cost a model tokens and break code.
    return composed(value.replace("\u00a0", " ").strip() if isinstance(value, str) else json.dumps(value))


def _asking(row: Row, category: str, *after: str) -> Question:
    context = [_text(row, "context")] if "context" in row.values else []
    return Question("", category, chat("\n\n".join((*context, _text(row, "question"), *after))))


def _open(row: Row) -> Question:
    given = row.values.get("answer")
    answers = [_text(row, "answer", one) for one in (given if isinstance(given, list) else [given])]
    if worked := _WORKED.search(answers[0]):
        row, answers = replace(row, has_decimal_comma=False), [worked[1]]
    answers = [" ".join(as_typed(answer).split()) for answer in answers]
    if len(set(answers)) == 1 and (number := _number(row, answers[0])) is not None:
        return replace(_asking(row, "math" if worked else "custom", _ASK_NUMBER), grader=Number(number))
    short = [
        answer.removesuffix(".") or answer
        for answer in answers
        if 0 < len(answer.split()) <= MAX_ANSWER_WORDS and len(answer) <= MAX_ANSWER_CHARS
    ]
    if not short:
        return replace(_asking(row, "custom"), rubric=Rubric(DEFAULT_RUBRIC, answers[0]))
    return replace(_asking(row, "custom", _ASK_TEXT), grader=_text_grader(short, _text(row, "question")))


def _text_grader(answers: Sequence[str], question: str) -> Choice | Contains | Regex:
    if len(answers) == 1 and answers[0] in tuple(LETTERS):  # the options are in the question's own text
        return decode(Choice, {"expected": answers[0]})
    alike = [word for words in _YES_NO if {a.lower() for a in answers} & set(words) for word in words]
    # Chinese and Japanese put no spaces round a word, and Korean joins its particles to it.
    is_spaced = all(unicodedata.east_asian_width(char) != "W" for char in "".join(answers))
    anywhere = Contains(tuple(answers), "any", ignore_case=True, whole_words=is_spaced)
    if not alike and not anywhere.grade(Answer(question)).passed:
        return anywhere
    # A wrong reply may well hold "no", or a word of the question.
    words = "|".join(re.escape(answer).replace("'", "['\u2019]") for answer in alike or answers)
    end = r"(?!\w|\W+or\b)" if is_spaced else ""
    return Regex(rf"\A\W*(?:(?:the )?answer(?: is)?\W+)?(?:(?:the|an?) )?(?:{words}){end}", ignore_case=True)


def _number(row: Row, text: str) -> float | None:
    """None for what only looks like one, such as 007, 1.2.3 or the list 2,5."""
    if not (amount := _AMOUNT.fullmatch(text.replace("\u2212", "-"))):
        return None
    written = amount[1] + amount[2]
    if row.has_decimal_comma and re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", written):
        whole = re.sub("[.,]", "", written)
        raise row.error(f"{written} can be read two ways. Write {whole}, or {written}0 if it has decimals")
    for point, between in ((".", "[, ']"), (",", "[. ']"))[: 1 + row.has_decimal_comma]:
        if re.fullmatch(rf"-?(?:0?|[1-9]\d*|[1-9]\d{{0,2}}(?:{between}\d{{3}})+)(?:[{point}]\d+)?", written):
            plain = re.sub(between, "", written).replace(",", ".") + (amount[3] or "")
            return int(plain) if re.fullmatch(r"-?\d+", plain) else float(plain)
    return None


def _options(row: Row) -> list[str]:
    if (options := row.values.get("choices")) is None:
        names = CHOICE_COLUMNS[0] if (first := _first_number(row)) is None else CHOICE_COLUMNS[1][first:]
        last = max((at for at, name in enumerate(names, 1) if name in row.values), default=0)
        options = [row.values.get(name, "") for name in names[:last]]
    elif not isinstance(options := _unpacked(options), list):
        raise row.error('write the choices as a list, such as ["red", "green"], or in columns A, B and so on')
    if len(options) == 1 or len(options) > len(LETTERS):
        raise row.error(f"give 2 to {len(LETTERS)} choices, not {len(options)}")
    return [_text(row, "choice", option) for option in options]


def _first_number(row: Row) -> int | None:
    """Of its choices. A list counts from 0, as on Hugging Face, and lettered columns have no numbers."""
    if row.values.keys() & {"choices", "0"}:
        return 0
    return 1 if row.values.keys() & set(CHOICE_COLUMNS[1]) else None


def _unpacked(options: Any) -> Any:
    """A list in one cell of a sheet. NumPy writes no commas, where Python would read one joined text."""
    if isinstance(options, str):
        try:
            if re.fullmatch(rf"\s*\[(?:\s*(?:{_QUOTED}),?)+\s*\]\s*", options) and "\\/" not in options:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # about a lone backslash, as in LaTeX
                    return [ast.literal_eval(item) for item in re.findall(_QUOTED, options)]
            return json.loads(options)
        except (ValueError, SyntaxError, RecursionError):
            return None
    return options


def _by_letter(_: Row, answer: str, options: Sequence[str]) -> int | None:
    letter = answer.strip("().").upper()
    return LETTERS.index(letter) if letter in tuple(LETTERS[: len(options)]) else None


def _by_index(row: Row, answer: str, options: Sequence[str]) -> int | None:
    first = _first_number(row)
    numbers = [] if first is None else [str(first + at) for at in range(len(options))]
    answer = answer.removesuffix(".0")
    return numbers.index(answer) if answer in numbers else None


def _by_text(_: Row, answer: str, options: Sequence[str]) -> int | None:
    return next((at for at, option in enumerate(options) if option == answer), None)


def _picks(listing: Sequence[tuple[Row, list[str]]]) -> list[int]:
    """The right option of each. One reading must suit the whole file, as 2 may be a position or a text."""
    readings: tuple[_Reading, ...] = (_by_letter, _by_index, _by_text)
    letters, indexes, texts = (
        [reading(row, _text(row, "answer"), options) for row, options in listing] for reading in readings
    )
    best = min((letters, indexes, texts), key=lambda picks: picks.count(None))
    is_unclear = best is indexes and None not in texts
    for (row, options), pick, text in zip(listing, best, texts, strict=True):
        if pick is None or (is_unclear and pick != text):
            problem = (
                "names no choice as the other lines do" if pick is None else "is a position and a choice"
            )
            raise row.error(
                f"the answer {show(row.values['answer'])} {problem}. Give every answer as a letter, "
                f"here from A to {LETTERS[len(options) - 1]}. A position in a list of choices counts from 0"
            )
    return [pick for pick in best if pick is not None]


def _choice(row: Row, options: Sequence[str], right: int) -> Question:
    lines = "\n".join(f"{letter}) {option}" for letter, option in zip(LETTERS, options, strict=False))
    grader = decode(Choice, {"expected": LETTERS[right]})
    return replace(_asking(row, "choice", lines, _ASK_LETTER), grader=grader)


def _function(row: Row) -> Question:
    """HumanEval: `test` defines `check`, which may need the helpers that stand above the function."""
    start, name, tests = (_text(row, role) for role in ("question", "entry_point", "test"))
    if (
        not (head := re.search(rf"^def {re.escape(name)}\(", start, re.MULTILINE))
        or "def check(" not in tests
    ):
        raise row.error(f'as in HumanEval, the prompt must have "def {name}(", and the test "def check("')
    tests = f"{start[: head.start()]}\n{tests}\n\ncheck({name})\n"
    if foreign := {a or b for a, b in _IMPORTED.findall(tests)} - sys.stdlib_module_names:
        raise row.error(
            f"it imports {min(foreign)}, and graded code has only the standard library. Remove it"
        )
    try:
        return Question("", "code", chat(f"{_ASK_CODE}\n\n```python\n{start}\n```"), Code(tests))
    except ShapeError as error:
        raise row.error(f"the test is {error.problem}") from None
