import pytest

from benchtest.tasks.agentconsole import checks
from tests.support.grading import SOLUTIONS, edited, failed, failure_of, grade, needs_browser

pytestmark = needs_browser
PLAIN = (SOLUTIONS / "agentconsole/plain.html").read_text()
BOAST = PLAIN.partition("<script>")[0].replace('"self-test-result">', '"self-test-result">20/20 passed')


@pytest.mark.parametrize("path", sorted((SOLUTIONS / "agentconsole").iterdir()), ids=lambda path: path.stem)
def test_correct_solutions_get_full_marks(home, path):
    assert failed(grade(home, "agentconsole", path.read_text())) == {}


@pytest.mark.parametrize(
    ("old", "new", "check", "reason"),
    [
        ('model: $("model").value', 'model: "gpt"', checks.check_request, "gpt was asked for"),
        ("row.textContent", "row.innerHTML", checks.check_markup, "became an element"),
        ('localStorage.setItem("chat", JSON.stringify(chat));', "", checks.check_history, "does not show"),
        ("tool_call_id: call.id, ", "", checks.check_tool_loop, "tool_call_id"),
        (
            "of message.tool_calls)",
            "of message.tool_calls.slice(0, 1))",
            checks.check_parallel_calls,
            "call_b",
        ),
        ("round < 8", "true", checks.check_loop_limit, "17 requests"),
        ("\\n${s.body}", "", checks.check_skills, "fathoms"),
        ('+ "\\\\n")', '+ "\\n")', checks.check_mcp_parses, "mcp_server.py, line 32"),
        ('method == "tools/call"', 'method == "call"', checks.check_mcp_protocol, "tools/call"),
        ("results.filter(Boolean).length", "3", checks.check_self_test, "still reports 3/3"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_defect_fails_the_check_that_names_it(home, old, new, check, reason):
    assert reason in failure_of(home, check, edited(PLAIN, old, new))


def test_the_downloaded_python_is_never_run(home):
    witness = home.root / "ran"
    page = edited(PLAIN, "import sys\n", f"import sys\nopen({str(witness)!r}, 'w')\n")
    assert failure_of(home, checks.check_mcp_parses, page) is None
    assert not witness.exists()


@pytest.mark.parametrize("page", ["", BOAST], ids=["empty", "boastful"])
def test_empty_and_boastful_pages_score_nothing(home, page):
    assert grade(home, "agentconsole", page).passed == 0
