"""What the API gives of a server that is slow to start, fails or dies, and of a job that is stopped."""

import json
import time

from tests.support.dashboard import HELLO, configure, fake
from tests.support.scripted import HANG
from tests.support.system import eventually


def run_of(dashboard, **plan):
    return dashboard.finished(dashboard.post("/api/runs", {"frameworks": ["a"], **plan})["id"])


def logs_of(dashboard, run, cell_id):
    logs = dashboard.get(f"/api/runs/{run['id']}/cells/{cell_id}/view")["logs"]
    return {
        log["label"]: dashboard.get(f"/api/text?path={log['path']}&cell={log['cell'] or ''}")["text"]
        for log in logs
    }


def test_a_failed_start_has_its_command_its_log_and_its_reason_in_the_row(dashboard, home):
    configure(home, frameworks={"a": fake("--fail", "error: unknown model architecture 'zebra'")})
    run = run_of(dashboard, settings={"repeats": 2})
    for cell in run["cells"]:
        recipe, (opening, source, *_) = cell["recipe"], cell["error"].splitlines()
        assert "--fail" in recipe["arguments"]
        assert source == f"From {recipe['server_log']}:" and (home.root / recipe["server_log"]).is_file()
        assert opening.index("status 1") < opening.index("'zebra'") < opening.index("Check that")
        assert logs_of(dashboard, run, cell["id"])["Server log"].count("loading") == 1
    (row,) = dashboard.get(f"/api/runs/{run['id']}/view")["sections"][0]["tables"][0]["rows"]
    shown = {value.get("text"): value.get("aside") for value in row}
    assert shown["0/2"] == "(the server did not start)" and opening in shown


def test_a_cells_log_is_its_own_part_and_an_agent_has_one_too(dashboard, home):
    configure(home, frameworks={"a": fake("--die-on", 2)})
    run = run_of(dashboard, harnesses=["raw", "rawplus"])
    first, second = (logs_of(dashboard, run, cell_id) for cell_id in ("c001", "c002"))
    assert "loading" in first["Server log"] and "fatal" not in first["Server log"]
    assert "fatal" in second["Server log"] and "loading" not in second["Server log"]
    opening = run["cells"][1]["error"].splitlines()[0]
    assert "status 70" in opening and "out of memory" in opening and "Choose a smaller model" in opening

    assert list(first) == ["Server log"]
    (home.cell_dir(run["id"], "c001") / "agent.log").write_text("chatter\n" * 50_000 + "last words")
    assert logs_of(dashboard, run, "c001")["raw's own log"].endswith("last words")


def test_a_start_shows_its_time_its_limit_and_its_log(dashboard, home):
    configure(home, frameworks={"a": fake("--load-s", HANG)})
    run_id = dashboard.post("/api/runs", {"frameworks": ["a"]})["id"]
    with dashboard.opened("GET", "/api/events") as response:
        updates = (json.loads(line[5:]) for line in response if line.startswith(b'data: {"'))
        assert next(update["tail"] for update in updates if update["tail"]).startswith("loading")
        progress = next(u["progress"] for u in updates if (u["progress"]["elapsed_s"] or 0) >= 1)
    assert progress["phase"] == "starting" and progress["start_limit_s"] >= 900
    dashboard.post("/api/stop")
    dashboard.finished(run_id)

    dashboard.post("/api/server", {"framework": "a"})
    served = eventually(lambda: (found := dashboard.get("/api/live")["served"])["log"] and found)
    assert served["state"] == "starting" and served["since"] + served["limit_s"] > time.time()
    eventually(lambda: "\nloading" in dashboard.get(f"/api/text?path={served['log']}")["text"])


def test_scoring_again_that_is_stopped_changes_no_score(dashboard, home):
    configure(home, frameworks={"a": fake()})
    run = run_of(dashboard)
    configure(home, browser=None)
    dashboard.post(f"/api/runs/{run['id']}/check")
    dashboard.post("/api/stop")
    assert dashboard.job_done()["stopped"] and dashboard.get(f"/api/runs/{run['id']}") == run


def test_stop_ends_a_job_with_no_result(dashboard, home):
    configure(home, browser=None)
    upload = {"task": "hello", "name": "mine.html", "content": f"{HELLO}<script>for (;;);</script>"}
    for route, body, subject in (("/api/selfcheck", {}, None), ("/api/check", upload, "mine.html, as hello")):
        dashboard.post(route, body)
        dashboard.post("/api/stop")
        job = dashboard.job_done()
        assert (job["state"], job["stopped"], job["result"], job["subject"]) == (
            "failed",
            True,
            None,
            subject,
        )
