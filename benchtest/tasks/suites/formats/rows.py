"""The rows of a `.jsonl`, `.csv` or `.tsv` of questions, and which column holds what."""

from __future__ import annotations

import csv
import gzip
import io
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from benchtest.codec import Json
from benchtest.errors import InputError
from benchtest.files import MAX_FILE_BYTES, decode_text, parse_json
from benchtest.text import clipped, grouped, listed

SUFFIXES = (".jsonl", ".jsonl.gz", ".csv", ".tsv")
LETTERS = "ABCDE"
# One more of each than can be graded, so that too many are refused and not cut short.
CHOICE_COLUMNS = ("ABCDEF", "0123456")
MAX_ROWS = 100_000
# How far down the header may be, below a title or the details of an export.
HEADER_ROWS = 20
# Of each of those lines. Together they stay within the csv module's limit for a field.
_SNIFFED_CHARS = 6000

_STRAY_CHOICE = "stray choice"
# By what a column holds, the names that it may have: in lower case, with _ between the words.
_COLUMNS = {
    "question": r"q|questions?|question_text|prompt|input|problem|query",
    "answer": r"((correct|expected|reference)_)?answers?|(expected_)?output|expected|target|ground_truth",
    "choices": r"choices|options",
    **{letter: rf"((option|opt?|choice|answer)_?)?{letter.lower()}" for letter in CHOICE_COLUMNS[0]},
    **{digit: rf"(option|opt|choice|answer)_?{digit}" for digit in CHOICE_COLUMNS[1]},
    _STRAY_CHOICE: r"(choice|option|distractor)s?(_.*|\d+)?",
    "context": r"context|passage",
    "category": r"category|subject",
    "id": r"(task_|question_)?id",
    "test": "test",
    "entry_point": "entry_point",
}
_MMLU = ("question", "A", "B", "C", "D", "answer")

_Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Row:
    place: str
    """The file and the line."""
    values: Json
    """By what they are, such as `question`. None is blank."""
    has_decimal_comma: bool = False
    """Spreadsheets put semicolons between the columns where a comma is the decimal mark."""

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}.")


def read_rows(data: bytes, source: str) -> list[Row]:
    """`source` is the file's name or path, whose end says what kind of file it is."""
    name = source.lower()
    text = decode_text(_unpacked(data, source) if name.endswith(".gz") else data, source)
    lines = io.StringIO(text, newline=None).readlines()
    rows = []
    for row in _sheet(lines, source) if name.endswith("sv") else _objects(lines, source):
        if row.values.keys() & {"question", "answer"}:
            rows.append(row)
        if len(rows) > MAX_ROWS:
            raise InputError(f"{source} is over the limit of {MAX_ROWS:,} questions. Split it.")
    if not rows:
        raise InputError(f"{source} has no questions. Give each a line, with its answer.")
    return rows


def _unpacked(data: bytes, source: str) -> bytes:
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{source} cannot be unpacked: {error}. Download it again.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{source} unpacks to over the limit of {MAX_FILE_BYTES // 2**20} MiB. Split it.")
    return data


def _objects(lines: Sequence[str], source: str) -> Iterator[Row]:
    known: dict[tuple[str, ...], dict[str, int]] = {}
    for number, line in enumerate(lines, 1):
        if line.strip():
            place = f"{source}, line {number}"
            item = None if line.strip() in ("[", "{") else parse_json(line.rstrip(), source, number)
            if not isinstance(item, dict):
                raise InputError(
                    f'{place}: write one object a line, as in {{"question": "…", "answer": "…"}}.'
                )
            if (names := tuple(item)) not in known:
                known[names] = _columns(names, place)
            yield Row(place, _values(known[names], list(item.values())))


def _sheet(lines: Sequence[str], source: str) -> Iterator[Row]:
    # The separator that shows a header, or failing that, MMLU's rows, or at least some columns.
    start = [line[:_SNIFFED_CHARS] for line in lines if line.strip()][:HEADER_ROWS]
    mark = max(",;\t", key=lambda mark: _fit(start, mark))
    if not (table := _table(lines, mark, source)):
        return
    is_headerless = _is_mmlu(table[0][1]) and _likeness(table[0][1])[0] < 2
    if is_headerless and sum(_is_mmlu(cells) for _, cells in table) > len(table) / 2:
        header, columns = list(_MMLU), {name: at for at, name in enumerate(_MMLU)}
    else:
        top, header = max(table[:HEADER_ROWS], key=lambda line: _likeness(line[1]))
        columns = _columns(header, f"{source}, line {top}")
        table = [(number, cells) for number, cells in table if number > top and cells != header]
    width = max(at for at, name in enumerate(header, 1) if name.strip())
    for number, cells in table:
        row = Row(f"{source}, line {number}", _values(columns, cells), mark == ";")
        if len(cells) > len(header) and "".join(cells[width:]).strip():
            raise row.error(
                f"there are {len(cells)} values for {len(header)} columns. "
                f"Put double quotes round a text that holds {mark!r}"
            )
        yield row


def _fit(start: Sequence[str], mark: str) -> tuple[bool, int, int]:
    rows = list(csv.reader(start, delimiter=mark, skipinitialspace=True))
    has_header = any(_likeness(cells)[0] == 2 for cells in rows)
    return has_header, sum(map(_is_mmlu, rows)), sum(len(cells) > 1 for cells in rows)


def _table(lines: Sequence[str], mark: str, source: str, *, is_quoted: bool = True) -> list[_Line]:
    """The rows that are not blank, each with the line that it starts on."""
    reader = csv.reader(
        lines,
        delimiter=mark,
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
    )
    table, number = [], 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                table.append((number, cells))
            number = reader.line_num + 1
    except csv.Error as error:
        if mark == "\t" and is_quoted:  # Excel quotes between tabs, and most other programs do not
            return _table(lines, mark, source, is_quoted=False)
        fix = "Put double quotes round the whole text, and double each one inside it"
        fix = "Save so long a text as .jsonl" if "limit" in str(error) else fix
        raise InputError(f"{source}, line {number}: {error}. {fix}.") from None
    return table


def _is_mmlu(cells: Sequence[str]) -> bool:
    """Its files have no header."""
    return len(cells) >= len(_MMLU) and cells[5].strip() in _MMLU[1:-1] and not "".join(cells[6:]).strip()


def _likeness(cells: Sequence[str]) -> tuple[int, int]:
    """To a header."""
    return len({"question", "answer"} & set(map(_role, cells))), sum(bool(cell.strip()) for cell in cells)


def _role(name: str) -> str | None:
    words = "_".join(re.findall(r"[^\W_]+", name[:100].casefold()))
    return next((role for role, pattern in _COLUMNS.items() if re.fullmatch(pattern, words)), None)


def _columns(names: Sequence[str], place: str) -> dict[str, int]:
    """The position of each column that means something."""
    found = grouped(range(len(names)), lambda at: _role(names[at]))

    def shown(positions: Sequence[int]) -> str:
        return listed([f'"{clipped(names[at].strip(), 40)}"' for at in positions if names[at].strip()], 12)

    every = f"{place}: the columns are {shown(range(len(names))) or 'missing'}"
    if _STRAY_CHOICE in found:  # without its choices, a question would be graded on something else
        raise InputError(
            f"{every}. If {shown(found[_STRAY_CHOICE])} holds a choice, name the choices A, B and so on."
        )
    if "A" in found and not found.keys() & {"B", "answer"}:  # as in Q and A
        found["answer"] = found.pop("A")
    for role, positions in found.items():
        if role not in (None, "id", "category") and len(positions) > 1:
            raise InputError(
                f'{every}. {shown(positions)} could each be "{role}". Rename or remove all but one.'
            )
    needed = ("question", "test") if "entry_point" in found else ("question", "answer")
    if missing := [f'"{role}"' for role in needed if role not in found]:
        raise InputError(
            f"{every}, and none is {' or '.join(missing)}. Give the right column that name, in a header row "
            "or as a key."
        )
    return {role: positions[0] for role, positions in found.items() if role}


def _values(columns: dict[str, int], cells: Sequence[Any]) -> Json:
    given = {role: cells[at] for role, at in columns.items() if at < len(cells)}
    filled = {role: value for role, value in given.items() if value not in (None, []) and str(value).strip()}
    # Python writes a missing value in JSON as NaN.
    return {
        role: value for role, value in filled.items() if not (isinstance(value, float) and math.isnan(value))
    }
