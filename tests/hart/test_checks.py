import pytest

from hart.checks import problems
from hart.workspace import Workspace

SOUND = """<html><link href="https://example.org/a.css"><!-- <script> --><p id=out></p>
<script type="text/template"><b>{{ not code }}</b></script>
<script type="module">export const a = await 1; document.getElementById("out");
document.body.innerHTML += '<img src="sample.png"><i id="late">';
document.querySelector("#late");</script></html>"""


@pytest.mark.parametrize(
    ("page", "task", "words"),
    [
        (SOUND, "Build index.html, which offers server.py.", None),
        (SOUND, "Write notes.md.", "The task names notes.md"),
        (SOUND.replace("id=out", "id=output"), "", 'the id "out"'),
        (SOUND.replace("</html>", ""), "", "ends before </html>"),
        (SOUND.replace("</script></html>", ""), "", "line 3 is never closed"),
        (SOUND.replace("\ndocument.b", "\n// ... rest of the code\ndocument.b"), "", "placeholder"),
    ],
)
def test_only_real_faults_are_reported(tmp_path, page, task, words):
    (tmp_path / "index.html").write_text(page)
    found = problems(Workspace(tmp_path.resolve(), 0), task, ["index.html"])
    assert [words in problem for problem in found] == [True] * bool(words)
