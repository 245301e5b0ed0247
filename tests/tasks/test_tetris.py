import pytest

from benchtest.tasks.tetris import checks
from tests.support.grading import SOLUTIONS, edited, failed, failure_of, grade, needs_browser

pytestmark = needs_browser
CANVAS = (SOLUTIONS / "tetris/canvas.html").read_text()
BOAST = """<div id="board">Tetris: 20/20 passed</div><p id="next">T</p><p id="score">100</p>
<p id="level">2</p><p id="status">Game over</p><script>
const board = Array(20).fill(Array(10).fill(0)), piece = [[0, 4], [0, 5], [1, 4], [1, 5]];
window.getState = () => ({board, piece, next: "T", score: 0, level: 1, over: false});
window.setUp = () => {};
</script>"""


@pytest.mark.parametrize("path", sorted((SOLUTIONS / "tetris").iterdir()), ids=lambda path: path.stem)
def test_correct_solutions_get_full_marks(home, path):
    assert failed(grade(home, "tetris", path.read_text())) == {}


@pytest.mark.parametrize(
    ("old", "new", "check", "reason"),
    [
        (">= 1000 * 0.9", ">= 1e9 * 0.9", checks.check_fall, "fell 0 rows"),
        ("c >= 0 && c < 10", "c < 10", checks.check_walls, "ends at column -"),
        ("row[c]).reverse())", "row[c])).reverse()", checks.check_rotate, "clockwise"),
        (" && !board[r][c]", "", checks.check_stack, "did not land"),
        ("spawn(next);", "spawn(pick());", checks.check_next, "was announced"),
        ("!row.every(Boolean)", "true", checks.check_clear, "still there"),
        ("[0, 100, 300, 500, 800][cleared]", "0", checks.check_score, "no more than"),
        ("0.9 ** (level() - 1)", "1", checks.check_level, "no faster"),
        ("if (!fits(piece)) over = true;", "", checks.check_game_over, "not over"),
        (", ...cells(piece)]", "]", checks.check_picture, "wherever the piece is"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_defect_fails_the_check_that_names_it(home, old, new, check, reason):
    assert reason in failure_of(home, check, edited(CANVAS, old, new))


@pytest.mark.parametrize(("page", "most"), [("", 0), (BOAST, 1)], ids=["empty", "boastful"])
def test_empty_and_boastful_pages_score_near_zero(home, page, most):
    assert grade(home, "tetris", page).passed <= most
