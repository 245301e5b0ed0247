"""Adding a file of questions, over HTTP and in a real browser."""

import json
from urllib.parse import quote

from playwright.sync_api import expect

from tests.support.dashboard import configure, fake, open_form, press

SHEET = b"Question;Answer\r\n" + b"".join(b"What is <b>%d</b> + 1?;%d\r\n" % (n, n + 1) for n in range(40))


def test_a_sheet_is_added_sampled_and_run(page, dashboard, home):
    configure(home, frameworks={"mine": fake()})
    open_form(page, dashboard)

    def add(content):
        with page.expect_file_chooser() as chooser:
            press(page, "Add questions from a file")
        chooser.value.set_files({"name": "Zoë's sums #1.csv", "mimeType": "text/csv", "buffer": content})

    add(b"Frage,Antwort\nWo?,Hier\n")
    expect(page.locator("#toast")).to_contain_text('the columns are "Frage" and "Antwort"')
    press(page, "Dismiss")
    add(SHEET)
    expect(page.get_by_role("checkbox", name="Zoë's sums #1 40 questions")).to_be_checked()
    page.get_by_label("Sample").fill("3")
    page.locator("summary", has_text="Settings").click()
    page.get_by_label("Repeats").fill("1")
    expect(page.get_by_role("region", name="This run")).to_contain_text("2 cells")
    press(page, "Run Benchmark")
    expect(page.get_by_role("region", name="Verdict").first).to_be_visible()
    (path,) = home.runs.glob("*.json")
    (cell,) = (cell for cell in dashboard.finished(path.stem)["cells"] if cell["task"] == "Zoë's sums #1")
    assert len(cell["detail"]["questions"]) == 3


def test_the_route_takes_no_path_no_code_and_replaces_nothing(dashboard, home):
    def add(name, content=SHEET):
        return dashboard.ask("POST", f"/api/suites/{quote(name, safe='')}", content)

    assert add("sums.csv").json == add("sums.csv").json == {"id": "sums"}
    taken = (add("sums.csv", SHEET + b"a;b"), add("sums.tsv"), add("tetris.csv"), add("quick.csv"))
    assert {answer.status for answer in taken} == {409}
    for name in ("../out.csv", ".hidden.csv", "suite.json", "a\0.csv", "x" * 300 + ".csv", ""):
        assert "cannot be added" in add(name).error
    code = {"prompt": "def f():\n    pass", "entry_point": "f", "test": "def check(f): pass"}
    assert "takes no code" in add("code.jsonl", json.dumps(code).encode()).error
    assert [(path.name, path.read_bytes()) for path in home.root.rglob("*.*sv")] == [("sums.csv", SHEET)]
