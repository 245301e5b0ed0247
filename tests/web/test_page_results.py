"""Reading, keeping and sharing results, in a real browser."""

import csv
import json
import random
import re
from dataclasses import replace

from playwright.sync_api import expect

from benchtest import units
from benchtest.records.details import BuildDetail, QuestionResult, SuiteDetail
from benchtest.records.run import Check, Works
from benchtest.sharing.share import share
from tests.support.dashboard import HELLO, configure, fake, open_details, open_folds, press, visit
from tests.support.runs import big_run, make_calls, make_cell, make_run, speed_cell, store_run, suite_cell
from tests.support.scripted import ScriptedServer, says

MARKUP = '<img src=x onerror="document.title=1"><b id="planted">x</b>'
CONSOLE = """<!DOCTYPE html><input aria-label="Base URL"><button>Send</button>
<p id="reply"></p><p id="facts"></p>
<script>
localStorage.visits = Number(localStorage.visits ?? 0) + 1;
fetch("DASHBOARD/api/runs").then(() => "reached", () => "refused").then((outcome) => {
  facts.textContent = `visit ${localStorage.visits}, dashboard ${outcome}`;
});
document.querySelector("button").onclick = async () => {
  const response = await fetch(document.querySelector("input").value + "/chat/completions", {
    method: "POST", headers: {"Content-Type": "application/json"}, body: '{"messages": [], "stream": true}'});
  const events = (await response.text()).match(/{.*}/g).map(JSON.parse);
  reply.textContent = events.map((event) => event.choices[0]?.delta.content ?? "").join("");
};
</script>"""


def steady_run(run_id, tgs, **fields):
    cells = [make_cell(n, calls=make_calls(tgs=tgs + n / 10), repeat=n) for n in range(1, 6)]
    return make_run(cells, run_id, **fields)


def test_history_searches_labels_compares_and_deletes(page, dashboard, home):
    store_run(home, steady_run("before", 100, label="Before"))
    store_run(home, steady_run("after", 50, started="2026-02-01T12:00:00+00:00"))
    (home.runs / "torn.json").write_text('{"format": 1, "id"')
    visit(page, dashboard, "/runs")
    titles = page.get_by_role("heading", level=2)
    expect(titles).to_have_count(3)
    expect(page.get_by_role("alert")).to_contain_text("torn.json")

    press(page, "Label after")
    page.get_by_role("textbox", name="Label").fill("Après upgrade")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Après upgrade")).to_be_visible()
    page.get_by_label("Search the runs").fill("après omlx")
    expect(titles).to_have_text(["Après upgrade"])
    page.get_by_label("Search the runs").fill("")

    for name in ("Après upgrade", "Before"):
        page.get_by_label(f"Select {name}").check()
    press(page, "Compare")
    expect(page).to_have_url(re.compile("#/compare/before/after$"))
    page.reload()
    decode = page.get_by_role("row").filter(has=page.get_by_role("button", name="TGS"))
    expect(decode).to_contain_text(re.compile(r"regressed.*100\.3.*50\.3"))

    page.go_back()
    page.get_by_label("Select torn").check()
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Cancel")
    assert (home.runs / "torn.json").exists()
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(titles).to_have_text(["Après upgrade", "Before"])
    assert not (home.runs / "torn.json").exists()


def test_the_table_sorts_and_explains_and_two_artifacts_go_side_by_side(page, dashboard, home):
    run = store_run(home, big_run())
    visit(page, dashboard, f"/runs/{run.id}")
    open_details(page)
    expect(page.locator("tbody tr")).to_have_count(24)
    page.locator("summary", has_text="Every cell").click()
    cells = page.get_by_role("table", name="Every cell")
    expect(cells.locator("tbody tr")).to_have_count(72)
    for extreme in (min, max):
        press(cells, "TGS")
        expect(cells.locator("tbody a").first).to_have_text(extreme(run.cells, key=lambda c: c.tgs).id)
    expect(page.get_by_role("tooltip")).to_contain_text("Decode speed")
    press(cells, "swapped")
    expect(page.get_by_role("tooltip")).to_contain_text("Close other apps")

    page.get_by_role("link", name="Artifacts", exact=True).click()
    expect(page.locator(".shot img").first).to_have_js_property("naturalWidth", 320)
    page.get_by_role("checkbox", name="c001").check()
    page.get_by_role("checkbox", name="c002").click()
    expect(page.locator("iframe")).to_have_count(2)
    for frame in page.locator("iframe").all():
        expect(frame.content_frame.locator("h1")).to_have_text("A made-up artifact")


def test_exports_download_and_a_shared_run_appears_under_its_machine(page, dashboard, home):
    run = store_run(home, make_run([make_cell(model="=1+1")]))
    visit(page, dashboard, f"/runs/{run.id}")
    press(page, "Export")
    files = {}
    for name in ("HTML report", "Markdown", "CSV", "JSON"):
        with page.expect_download() as download:
            press(page, name)
        files[download.value.suggested_filename.rpartition(".")[2]] = download.value.path().read_text(
            "utf-8-sig"
        )
    assert json.loads(files["json"])["id"] == run.id
    assert next(csv.DictReader(files["csv"].splitlines()))["model"] == "'=1+1"
    assert "<table" in files["html"] and "| omlx |" in files["md"]
    press(page, "Close")

    press(page, "Share")
    page.get_by_label("Your GitHub user name").fill("example")
    press(page, "Show the files")
    expect(page.get_by_role("group", name="README.md")).to_contain_text("Example Chip")
    assert not (home.root / "community-results").exists()
    press(page, "Write the folder")
    expect(page.get_by_role("dialog")).to_contain_text("benchtest validate community-results/example-")
    press(page, "Close")
    page.get_by_role("link", name="Machines").click()
    machine = page.locator("section", has=page.get_by_role("heading", name="Example Chip, 64 GiB"))
    machine.get_by_role("link", name=run.id).click()
    expect(page.get_by_role("region", name="Verdict")).to_contain_text(run.verdicts[0].reason)
    expect(page.get_by_role("button", name="Label")).to_have_count(0)
    page.go_back()
    press(machine, "Withdraw")
    press(page.get_by_role("dialog"), "Withdraw")
    expect(machine).to_have_count(0)
    assert not any((home.root / "community-results").iterdir())


def test_markup_from_models_and_contributors_stays_text(page, dashboard, home):
    works = Works(0, 1, (Check(MARKUP, False, MARKUP),))
    detail = BuildDetail(console_errors=(MARKUP,))
    build = make_cell(
        1, MARKUP, model=MARKUP, works=works, detail=detail, artifact="outputs/r/c001/review.md"
    )
    question = QuestionResult(MARKUP, MARKUP, False, MARKUP, prompt=MARKUP, reply=MARKUP, reasoning=MARKUP)
    suite = replace(suite_cell(2, "omlx", [False]), detail=SuiteDetail(questions=(question,)))
    failed = make_cell(3, status="error", failure="server", error=MARKUP, flags=(MARKUP, "constructor"))
    store_run(home, make_run([build, suite, failed], "r", label=MARKUP, warnings=(MARKUP,)))
    (home.root / build.artifact).write_text(MARKUP)
    store_run(home, make_run([make_cell(1, MARKUP)], "plain", label=MARKUP))
    share(home, ["plain"], "example", MARKUP)

    cells = (f"/runs/r/cells/c00{number}" for number in (1, 2, 3))
    for place in (
        "/runs",
        "/runs/r",
        "/runs/r/details",
        *cells,
        "/runs/r/questions",
        "/runs/r/artifacts/c001",
        "/datasets",
    ):
        visit(page, dashboard, place)
        open_folds(page)
        expect(page.locator("main")).to_contain_text(MARKUP)
        assert page.locator("main img, #planted").count() == 0, place


def test_a_run_by_another_method_is_labelled_and_read_only(page, dashboard, home):
    home.runs.mkdir()
    row = {"framework": "omlx", "harness": "raw", "status": "done", "task": "tetris", "tgs": 41.5}
    (home.runs / "old.jsonl").write_text(json.dumps(row) + "\n")
    visit(page, dashboard, "/runs/old")
    expect(page.get_by_text("Measured by another method").first).to_be_visible()
    expect(page.get_by_role("table")).to_contain_text("41.5")
    expect(page.locator("h1").locator("../..").get_by_role("button")).to_have_text(["Export"])
    visit(page, dashboard, "/runs/old/cells/c001")
    assert "Recipe" in page.inner_text("main") and "Thinking" not in page.inner_text("main")


def test_the_table_rounds_no_failure_away_and_tells_like_named_models_apart(page, dashboard, home):
    cells = [
        make_cell(number, model=f"{owner}/model", repeat=repeat, works=Works(passed, 300))
        for number, (owner, repeat, passed) in enumerate([("a", 1, 299), ("a", 2, 299), ("b", 1, 1)], 1)
    ]
    visit(page, dashboard, f"/runs/{store_run(home, make_run(cells)).id}/details")
    first, second = page.get_by_role("table", name="Results: tetris").locator("tbody tr").all_inner_texts()
    assert "a/model" in first and "99.7%" in first
    assert "b/model" in second and "0.3%" in second


def test_the_page_the_terminal_and_the_reports_show_one_verdict_and_one_table(page, dashboard, home, cli):
    reached = {"deep": (55, (512, 2048, 8192, 24576)), "shallow": (50, (512, 2048))}
    cells = [
        speed_cell(2 * repeat + n, name, repeat=repeat, tgs=tgs + repeat / 10, depths=depths)
        for repeat in range(1, 6)
        for n, (name, (tgs, depths)) in enumerate(reached.items())
    ]
    run = store_run(home, make_run(cells))
    visit(page, dashboard, f"/runs/{run.id}")
    sentence = page.locator(".sentence").inner_text()
    open_details(page)
    table = page.get_by_role("table", name="Results: speed")
    column = table.locator("th").all_inner_texts().index("TGS") + 1
    rates = [text.split()[0] for text in table.locator(f"td:nth-child({column})").all_inner_texts()]
    assert sentence == run.verdicts[0].reason and float(rates[0]) > float(rates[1])
    for file_format in ("md", "html"):
        report = cli("report", run.id, "--format", file_format).stdout
        assert all(text in report for text in (sentence, *rates)), file_format


def test_the_page_writes_its_own_few_figures_as_the_backend_does(page, dashboard):
    rng = random.Random(1)
    values = [0, 0.125, 9.999, 10, 119.96, 120, 999.96, 1000.5, 7200, 2**30 - 1, 2**30, 2.25 * 2**30]
    values += [10 ** rng.uniform(-3, 12) for _ in range(300)] + [None]
    visit(page, dashboard, "/runs")
    for name in ("rate", "size", "duration"):
        shown = page.evaluate(f"(values) => values.map(Format.{name})", values)
        assert [text.replace("\xa0", " ") for text in shown] == list(map(getattr(units, name), values))


def test_questions_open_to_each_models_reply(page, dashboard, home):
    cells = [
        suite_cell(1, "omlx", [True, True, False]),
        suite_cell(2, "omlx", [True, False, False], model="b"),
    ]
    run = store_run(home, make_run(cells))
    quality = dashboard.get(f"/api/runs/{run.id}/view")["quality"]
    visit(page, dashboard, f"/runs/{run.id}")
    open_details(page)
    overall = page.get_by_role("table", name="Quality by category").locator("tbody tr").first
    expect(overall.locator("td")).to_contain_text(["Overall", "2/3", "1/3"])
    expect(page.get_by_text(quality["comparisons"][0]["summary"])).to_be_visible()
    page.get_by_role("link", name="Questions", exact=True).click()
    page.get_by_label("Questions to show").select_option(label="Where the results differ")
    page.locator("summary").click()
    expect(page.get_by_role("group", name="Prompt")).to_have_text("What is 1 + 1?")
    expect(page.get_by_role("group", name="Reply")).to_have_text(["2", "1"])


def test_a_built_page_keeps_its_storage_and_reaches_a_server_but_not_the_dashboard(page, dashboard, home):
    configure(home, frameworks={"one": fake("--say", "Hello from the model")})
    run = store_run(home, make_run([make_cell(artifact="outputs/r/c001/index.html")], "r"))
    (home.root / run.cells[0].artifact).write_text(CONSOLE.replace("DASHBOARD/", dashboard.url))
    built = page.frame_locator("iframe")
    for number in (1, 2):
        visit(page, dashboard, "/runs/r/artifacts/c001")
        expect(built.locator("#facts")).to_have_text(f"visit {number}, dashboard refused")

    page.get_by_text("Give the page a model to talk to").click()
    press(page, "Start the server")
    built.get_by_label("Base URL").fill(page.locator(".command code").inner_text())
    press(built, "Send")
    expect(built.locator("#reply")).to_have_text("Hello from the model")
    press(page, "Stop the server")
    expect(page.locator(".command")).to_have_count(0)
    assert dashboard.get("/api/live")["served"] is None


def test_artifacts_do_not_see_each_others_storage(page, dashboard, home):
    cells = [make_cell(n, artifact=f"outputs/r/c00{n}/index.html") for n in (1, 2)]
    for cell in store_run(home, make_run(cells, "r")).cells:
        (home.root / cell.artifact).write_text("<!-- a -->\n<!doctype html><h1>Hi</h1>")

    def inside(cell_id, code):
        page.goto(f"http://127.0.0.1:{dashboard.artifact_port}/outputs/r/{cell_id}/index.html")
        return page.evaluate(f"async () => {{ {code} }}")

    keep = """localStorage.a = 1; localStorage.setItem("b", 2); sessionStorage.c = 3;
        document.cookie = "d=4; path=/";
        await new Promise((done) => (indexedDB.open("e").onsuccess = done));"""
    look = """return [{...localStorage}, localStorage.length, localStorage.key(2), {...sessionStorage},
        document.cookie, (await indexedDB.databases()).map(({name}) => name),
        document.compatMode, document.scripts.length];"""
    inside("c001", keep)
    assert inside("c002", look) == [{}, 0, None, {}, "", [], "CSS1Compat", 0]
    inside("c002", "localStorage.a = 9; localStorage.clear(); sessionStorage.clear();")
    assert inside("c001", look) == [{"a": "1", "b": "2"}, 2, None, {"c": "3"}, "d=4", ["e"], "CSS1Compat", 0]


def test_saved_artifacts_and_any_file_can_be_scored_later(page, dashboard, home, tmp_path):
    with ScriptedServer(says(f"```html\n{HELLO}\n```")) as server:
        run_id = dashboard.post("/api/runs", {"endpoints": [server.url]})["id"]
        assert dashboard.finished(run_id)["cells"][0]["works"] is None
    configure(home, browser=None)
    visit(page, dashboard, f"/runs/{run_id}")
    expect(page.get_by_role("region", name="Verdict")).to_contain_text("Nothing was checked")
    press(page, "Score the artifacts")
    expect(page.get_by_role("region", name="Verdict")).to_contain_text("passed 100% of the checks")
    works = dashboard.get(f"/api/runs/{run_id}")["cells"][0]["works"]
    assert works["passed"] == works["total"] > 0

    (tmp_path / "dead.html").write_text(HELLO.replace("onclick", "title"))
    visit(page, dashboard, "/system/tools")
    page.get_by_label("File").set_input_files(tmp_path / "dead.html")
    press(page, "Score it")
    expect(page.get_by_role("img", name="failed").first).to_be_visible()
