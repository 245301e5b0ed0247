"""Questions from a .jsonl, .csv or .tsv. The rows are our own, in the layouts of the public sets."""

import csv
import gzip
import io
import json
import random
import re

import pytest

from benchtest.errors import InputError
from benchtest.grading.answers.base import Answer
from benchtest.records.plan import Settings
from benchtest.tasks.base import TaskSource
from benchtest.tasks.suites.formats import dataset, rows
from benchtest.tasks.suites.load import load_suite, suite_ids
from tests.support.agents import sandbox
from tests.support.scripted import ScriptedServer, says
from tests.support.suites import saved

SHEET = 'question,answer\nWhere is the Zürichsee?,Zürich\n"Add 1,200 and 34.",1234\n'
OPTIONS = ["0", "4", "2", "it's 6"]
FUNCTION = {
    "task_id": "Own/0",
    "prompt": "from typing import List\n\n\ndef twice(n):\n    return 2 * n\n\n\n"
    'def halves(ns: List[int]):\n    """Halve."""\n',
    "entry_point": "halves",
    "canonical_solution": "    return [n / 2 for n in ns]\n",
    "test": "\n\ndef check(candidate):\n    assert candidate([twice(3)]) == [3]\n",
}


def jsonl(*items):
    return "".join(json.dumps(item) + "\n" for item in items)


def sheet(*table, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(table)
    return text.getvalue()


def read(text, name="q.csv"):
    return dataset.read(text if isinstance(text, bytes) else text.encode(), name).questions


def sums(count):
    return sheet(("question", "answer"), *((f"What is {n} + 1?", n + 1) for n in range(count)))


def adding(request):
    return says(f"Answer: {int(re.search('[0-9]+', request['messages'][0]['content'])[0]) + 1}", gap_s=0)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.csv", "\ufeff" + SHEET.replace("\n", "\r\n")),
        ("q.csv", SHEET.replace("\n", "\r").replace(" ", "\u00a0")),
        ("q.CSV", f"Geography, week 3\n,\nExported,today\n{SHEET},\n  \n"),
        (
            "q.csv",
            "sep=;\nQuestion: ; Expected;\nWhere is the Zu\u0308richsee?;Zürich;\nAdd 1,200 and 34.;1234;",
        ),
        (
            "q.csv",
            ',answer,note,prompt\n0, Zürich ,"a\nb",Where is the Zürichsee?\n1,"1,234",, "Add 1,200 and 34."',
        ),
        ("q.csv", SHEET.replace('"Add', 'question,answer\n"Add')),
        ("q.csv", SHEET.replace("question,answer", "Q,A")),
        ("q.tsv", "input\ttarget\nWhere is the Zürichsee?\tZürich\nAdd 1,200 and 34.\t1234\n"),
        ("q.jsonl", jsonl(*csv.DictReader(io.StringIO(SHEET))) + "\n"),
        ("q.jsonl.gz", gzip.compress(jsonl(*csv.DictReader(io.StringIO(SHEET))).encode(), mtime=0)),
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(name, text):
    questions = read(text, name)
    assert questions == read(SHEET)
    assert [question.grader.expected for question in questions] == [("Zürich",), 1234]


def test_quotes_between_tabs_are_kept_where_they_are_not_excels():
    (question,) = read('question\tanswer\n"Ja" means what?\tyes\n', "q.tsv")
    assert question.messages[0].content.startswith('"Ja" means what?')


@pytest.mark.parametrize(
    ("answer", "right", "wrong"),
    [
        ("She has 3 + 4 = <<3+4=7>>7 boxes.\n#### 1,400", "7 boxes, so $1,400.\nAnswer: 1400", "Answer: 7"),
        ("-$2.50", "Answer: -2.5", "Answer: 2.5"),
        ("45%", "It is 45%.", "Answer: 54"),
        (0, "Answer: 0", "Answer: 1"),
        ("007", "Agent 007", "7"),
        ("Paris.", "**paris**", "Parisian"),
        ("São\u00a0Paulo", "It is São Paulo.", "Rio"),
        ("北京", "首都是北京市", "上海"),
        ("no", "**No**, it is not.", "Yes, there is no doubt."),
        (True, "Yes.", "It is not true."),
        ("tea", "Answer: Tea", "Coffee, not tea"),
        ("tea", "Tea.", "Tea or coffee"),
        ("A", "The answer is A.", "A guess: B"),
        (["NYC", "New York"], "New York City", "York"),
    ],
)
def test_the_answer_chooses_a_grader_that_can_fail(answer, right, wrong):
    (question,) = read(jsonl({"question": "Tea or coffee?", "answer": answer}), "q.jsonl")
    assert [question.grader.grade(Answer(reply)).passed for reply in (right, wrong)] == [True, False]


def test_a_comma_is_a_decimal_mark_between_semicolons():
    questions = read("question;answer\na;2,5\nb;1.234,50 €\nc;0,125\nd;2.5\n")
    assert [question.grader.expected for question in questions] == [2.5, 1234.5, 0.125, 2.5]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.csv", sheet(("How many,\nthen?", *OPTIONS, "B"))),
        ("q.csv", sheet(("How many,\nthen?", *OPTIONS, "B", ""), delimiter=";")),
        ("q.jsonl", jsonl({"question": "How many,\nthen?", "choices": OPTIONS, "answer": 1})),
        ("q.jsonl", jsonl({"question": "How many,\nthen?", "choices": OPTIONS, "answer": 1.0})),
        ("q.jsonl", jsonl({"question": "How many,\nthen?", "options": OPTIONS, "answer": "4"})),
        (
            "q.csv",
            sheet(("question", "choices", "answer"), ("How many,\nthen?", "['0' '4' '2'\n \"it's 6\"]", 1)),
        ),
        ("q.csv", sheet(("question", "choices", "answer"), ("How many,\nthen?", OPTIONS, 1))),
        (
            "q.csv",
            sheet(("question", *(f"choice{n}" for n in "0123"), "answer"), ("How many,\nthen?", *OPTIONS, 1)),
        ),
        (
            "q.csv",
            sheet(
                ("question", *(f"Option {n}" for n in "1234"), "answer"), ("How many,\nthen?", *OPTIONS, "B")
            ),
        ),
        (
            "q.csv",
            sheet(
                ("Question", *(f"Option {x}" for x in "ABCD"), "Answer"), ("How many,\nthen?", *OPTIONS, "b")
            ),
        ),
    ],
)
def test_each_form_of_multiple_choice_asks_the_same(name, text):
    (question,) = read(text, name)
    assert question.messages[0].content.startswith("How many,\nthen?\n\nA) 0\nB) 4\nC) 2\nD) it's 6\n\n")
    assert (question.grader.expected, question.category) == ("B", "choice")


def test_a_headerless_row_that_looks_like_a_header_is_a_question():
    questions = read(sheet(("Which?", "a", "b", "c", "d", "A"), ("And?", "input", "output", "c", "d", "D")))
    assert [question.grader.expected for question in questions] == ["A", "D"]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        (
            "q.csv",
            "Frage;Antwort\nWo?;Hier\n",
            'line 1: the columns are "Frage" and "Antwort", and none is "question"',
        ),
        ("q.csv", "question,choice one,choice two,answer\na,b,c,1\n", "name the choices A, B"),
        ("q.csv", "Where?,Paris\n", "in a header row"),
        ("q.csv", "question,answer,expected\na,b,c\n", '"answer" and "expected" could each be "answer"'),
        ("q.jsonl", '\n{"text": "a", "answer": 1}\n', 'line 2: the columns are "text" and "answer"'),
        ("q.csv", 'question,answer\n"a\nb",c\nAdd 1,200,1200\n', "line 4: there are 3 values for 2 columns"),
        ("q.csv", 'question,answer\n"a,b\nc,d\n', "line 2: unexpected end of data. Put double quotes"),
        ("q.csv", "question,answer\na,\n", "line 2: there is no answer"),
        ("q.jsonl", '{"question": "a", "answer": NaN}', "line 1: there is no answer"),
        ("q.csv", "question;answer\na;1,234\n", "1,234 can be read two ways. Write 1234, or 1,2340"),
        ("q.csv", "question,answer\n", "has no questions"),
        ("q.csv", "", "has no questions"),
        ("q.csv", SHEET.encode("cp1252"), "Save it as UTF-8"),
        ("q.csv", f"question,answer\n{'x' * 140_000},1\n", "as .jsonl"),
        ("q.csv", "question,A,B,answer\na,x,y,1\n", "Give every answer as a letter"),
        ("q.csv", sheet(*[("a", *OPTIONS, x) for x in "ABF"]), 'line 3: the answer "F"'),
        ("q.jsonl", jsonl({"question": "a", "choices": ["x", "y"], "answer": 2}), "counts from 0"),
        ("q.jsonl", jsonl({"question": "a", "choices": ["1", "0"], "answer": 0}), "a position and a choice"),
        ("q.jsonl", jsonl({"question": "a", "choices": [*"uvwxyz"], "answer": 0}), "2 to 5 choices, not 6"),
        ("q.jsonl", jsonl({"question": "a", "answer": {"text": "b"}}), "expected text or a number"),
        ("q.jsonl", jsonl({**FUNCTION, "test": "import numpy\ndef check(f): pass"}), "imports numpy"),
        ("q.jsonl", jsonl({**FUNCTION, "test": "assert True"}), "def check("),
        ("q.jsonl", '{"question": "a", "answer": 1}\n\n{"question": \n', "line 3, column"),
        ("q.jsonl", "[\n{}]", "one object a line"),
        ("q.jsonl.gz", b"not packed", "cannot be unpacked"),
        ("q.jsonl.gz", gzip.compress(b" " * (2**24 + 1), 1), "over the limit of 16 MiB"),
        ("q.csv", "question,answer\n" + "a,b\n" * (rows.MAX_ROWS + 1), "over the limit of 100,000 questions"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_an_unclear_file_is_refused_with_the_place_and_the_fix(name, text, words):
    with pytest.raises(InputError, match=re.escape(words)):
        read(text, name)


def test_any_text_survives_a_sheet_and_any_damage_is_a_message():
    chance = random.Random(1)
    for _ in range(300):
        texts = ["x" + "".join(chance.choices(',;"é 1\t\n', k=8)) + "?" for _ in range(3)]
        text = sheet(("question", "answer"), *((one, 7) for one in texts), delimiter=chance.choice(",;\t"))
        assert [q.messages[0].content.rpartition("\n\n")[0] for q in read(text)] == texts
        at = chance.randrange(len(text))
        try:
            assert read(text[:at] + chance.choice('",;\t\n[') + text[at + 1 :])
        except InputError as error:
            assert str(error).startswith("q.csv")


def test_names_in_the_data_folder(home):
    saved(home, {"format": 1, "questions": [{"id": "q", "prompt": "a", "rubric": "b"}]}, "mine.json")
    for name in ("mine.csv", "quiz.tsv"):
        saved(home, SHEET, name)
    saved(home, gzip.compress(jsonl(FUNCTION).encode()), "Own.jsonl.gz")
    assert suite_ids(home)[-4:] == ("Own", "mine.csv", "mine", "quiz")


def test_a_sample_follows_the_seed_and_grows_by_adding(home):
    saved(home, sums(6000), "sums.csv")

    def drawn(**settings):
        task = load_suite("sums", TaskSource(home, Settings(**settings)))
        return [question.id for question in task.suite.questions], task.info

    (few, info), (more, _) = drawn(sample=3), drawn(sample=30)
    assert few == ["1159", "3190", "5018"]  # or a stored run could not be resumed or graded again
    assert set(few) < set(more) and not info.warnings
    assert drawn(sample=3, seed=2)[1].prompt_fingerprint != info.prompt_fingerprint
    most, info = drawn()
    assert len(most) == 5000 and "5,000 of its 6,000" in info.warnings[0]


def test_only_equal_samples_are_compared(cli, tmp_path):
    (path := tmp_path / "sums.csv").write_text(sums(200))
    with ScriptedServer(adding) as server:
        arguments = ("run", "--endpoint", server.url, "--task", path, "--sample", 8, "--seed")
        first, again, other = (cli.json(*arguments, seed) for seed in (1, 1, 2))
    asked = [request["messages"] for request in server.requests]
    assert asked[:8] == asked[8:16] != asked[16:] and len(asked) == 24
    assert (first["cells"][0]["works"]["passed"], first["plan"]["settings"]["sample"]) == (8, 8)
    for run, is_comparable in ((again, True), (other, False)):
        changes = json.loads(cli("compare", first["id"], run["id"], "--json").stdout)["changes"]
        assert {change["outcome"] != "not-comparable" for change in changes} == {is_comparable}


def test_a_function_is_graded_with_the_helpers_of_its_prompt(cli, tmp_path):
    sandbox()
    (path := tmp_path / "code.jsonl").write_text(jsonl(FUNCTION, {**FUNCTION, "task_id": "Own/1"}))
    reply = "```python\ndef halves(ns: List[int]):\n    return [n / {} for n in ns]\n```"
    with ScriptedServer(says(reply.format(2)), says(reply.format(3))) as server:
        (cell,) = cli.json("run", "--endpoint", server.url, "--task", path)["cells"]
    assert [(q["id"], q["passed"]) for q in cell["detail"]["questions"]] == [
        ("Own/0", True),
        ("Own/1", False),
    ]
    assert "n / 2" not in str(server.requests) and "check" not in str(server.requests)


def test_sharing_leaks_nothing_of_the_file(cli, home, tmp_path):
    path = tmp_path / "MARKER-folder/MARKER-name.csv"
    path.parent.mkdir()
    table = [(f"MARKER-id{n}", "MARKER-topic", f"MARKER-question {n}", "MARKER-answer") for n in range(4)]
    long = ("MARKER-id", "MARKER-topic", "MARKER-question", "MARKER and a long answer of many words")
    path.write_text(sheet(("id", "category", "question", "answer"), *table, long))
    with ScriptedServer(says("MARKER-reply"), says("MARKER-answer")) as server:
        run = cli.json("run", "--endpoint", server.url, "--task", path, "--sample", 4)
    assert "MARKER-name: Only a judge can grade an answer of over 6 words, as on line 6" in run["warnings"][0]
    assert cli("share", run["id"], "--user", "someone").returncode == 0
    files = list(home.root.glob("community-results/*/**/*.*"))
    shared = "".join(f"{path}{path.read_text()}" for path in files)
    assert run["id"] in shared and "marker" not in shared.lower()
