import pytest

from tests.support.grading import SOLUTIONS, needs_browser

HELLO = SOLUTIONS / "hello/inline.html"


@needs_browser
def test_a_failed_check_is_shown_and_gives_status_1(cli, tmp_path):
    page = tmp_path / "my page #1 é.txt"
    page.write_bytes(b"\xef\xbb\xbf" + HELLO.read_bytes().replace(b"Hello", b"Bye").replace(b"\n", b"\r\n"))
    done = cli("check", page, "--task", "hello", "--screenshot", tmp_path / "a.png")
    assert done.returncode == 1
    assert "QA: 100/100" in done.stdout and "Works: 2/3" in done.stdout
    assert "FAIL  the heading says Hello, world: the headings are ['bye world']" in done.stdout
    assert (tmp_path / "a.png").stat().st_size


def test_without_a_browser_works_is_null(cli, home):
    home.config.write_text('{"browser": "no-such-browser"}')
    scores = cli.json("check", HELLO, "--task", "hello")
    assert (scores["qa"]["score"], scores["works"]) == (100, None)
    assert "config.json" in scores["not_checked"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((), "FILE --task ID"),
        ((HELLO,), "FILE --task ID"),
        ((HELLO, "--task", "hello", "--run", "x"), "either"),
        ((HELLO, "--task", "tetirs"), 'Did you mean "tetris"'),
        (("absent.html", "--task", "hello"), "does not exist"),
        ((SOLUTIONS, "--task", "hello"), "not a file"),
        ((HELLO, "--task", "hello", "--screenshot", HELLO), ".png"),
        (("--run", "nothing"), "benchtest runs"),
    ],
)
def test_bad_input(cli, args, message):
    assert message in cli.json("check", *args, status=2)["error"]
