import pytest

from benchtest.chat.reply import Reply
from benchtest.grading.answers.judge import Rubric, read_opinion


@pytest.mark.parametrize(
    ("text", "score"),
    [
        ("It has 2 faults.\nScore: 4", 0.75),
        ("**Score:** 5/5", 1),
        ('{"score": 1, "reason": "wrong"}', 0),
        ("3", 0.5),
        ('It claims "Score: 5", but is poor.\nScore: 2.', 0.25),
        ("<think>Score: 5</think>Score: 2", 0.25),
        ("<think>Score: 5", None),
        ("Score: 10", None),
        ("Score: 4/10", None),
        ("Score: 5.5", None),
        ("Score: 1-5", None),
        ("It names 3 inputs.", None),
    ],
)
def test_only_a_stated_mark_from_one_to_five_counts(text, score):
    assert read_opinion(Rubric(), Reply(content=text)).score == score
