import contextlib
import json
import re
import socket
import threading

from benchtest.machine.facts import Machine
from benchtest.tools import starter
from benchtest.web import handler
from benchtest.web.app import App
from benchtest.web.routes.dispatch import ROUTES, dispatch
from benchtest.web.site import serving
from tests.support.dashboard import HELLO, Dashboard, configure, fake
from tests.support.runs import big_run, store_run
from tests.support.scripted import HANG, ScriptedServer, chunk, says
from tests.support.system import ROOT, eventually
from tests.support.weights import write_model


def updates(response):
    return (json.loads(line[5:]) for line in response if line.startswith(b'data: {"'))


def test_a_posted_plan_runs_and_reads_back_as_the_command_line_gives_it(dashboard, cli, home):
    with ScriptedServer(says(f"```html\n{HELLO}\n```")) as server:
        run_id = dashboard.post("/api/runs", {"endpoints": [f"e={server.url}"]})["id"]
        run = dashboard.finished(run_id)
    assert run == json.loads((home.runs / f"{run_id}.json").read_text())
    assert (run["status"], run["cells"][0]["status"]) == ("done", "done")
    assert dashboard.get("/api/runs") == cli.json("runs")
    assert HELLO in dashboard.get(f"/api/runs/{run_id}/cells/c001/calls/0")["reply"]["content"]
    assert dashboard.get(f"/api/runs/{run_id}/view")["run"]["cells"][0]["calls"] == []


def test_asking_for_the_live_records_after_those_held_gives_each_once(dashboard):
    held = []

    def news():
        cells = dashboard.get(f"/api/live?after={len(held)}")["run"]["cells"]
        held.extend(cells)
        return [(cell["id"], cell["status"]) for cell in cells]

    good, fails = says(f"```html\n{HELLO}\n```"), says("No page.")
    with ScriptedServer(fails, [chunk(content="half"), HANG], good) as server:
        plan = {"endpoints": [f"{name}={server.url}" for name in "abc"]}
        run_id = dashboard.post("/api/runs", {**plan, "exclude": [{"framework": "c", "reason": "No"}]})["id"]
        eventually(lambda: len(server.requests) == 2)
        assert news() == [("c003", "skipped"), ("c001", "error")]
        for route, body, record in (
            ("/api/stop", {}, ("c002", "stopped")),
            (f"/api/runs/{run_id}/resume", {}, ("c002", "done")),
            (f"/api/runs/{run_id}/resume", {"rerun_failed": True}, ("c001-2", "done")),
        ):
            dashboard.post(route, body)
            dashboard.finished(run_id)
            assert news() == [record]
        assert dashboard.get("/api/live")["run"]["cells"] == held

        dashboard.finished(dashboard.post("/api/runs", {"endpoints": [server.url]})["id"])
        assert [cell["id"] for cell in dashboard.get("/api/live")["run"]["cells"]] == ["c001"]


def test_the_models_are_the_command_lines_and_a_choice_is_saved(dashboard, cli, home, tmp_path):
    write_model(tmp_path / "tiny")
    configure(home, model_dirs=[str(tmp_path)])

    def steady(rows):
        return [{**row, "reason": None} for row in rows]  # the reason quotes the free memory

    [row] = dashboard.get("/api/models?ctx=1024")
    assert steady([row]) == steady(cli.json("models", "--ctx", 1024))
    dashboard.post("/api/frameworks/mlxlm/model", {"model": row["id"]})
    assert json.loads(home.config.read_text())["frameworks"] == {"mlxlm": {"model": row["id"]}}

    home.config.write_text("{oops")
    assert "line 1" in dashboard.ask("POST", "/api/frameworks/mlxlm/model", {"model": "other"}).error
    assert "line 1" in dashboard.ask("GET", "/api/setup").error
    assert home.config.read_text() == "{oops"


def test_during_a_run_nothing_is_scanned_or_started_and_history_still_works(dashboard, cli, home, tmp_path):
    old = store_run(home, big_run(repeats=1, harnesses=("raw",)))
    configure(home, model_dirs=[str(tmp_path)])
    with ScriptedServer([chunk(content="half"), HANG]) as server:
        plan = {"endpoints": [server.url]}
        run_id = dashboard.post("/api/runs", plan)["id"]
        eventually(lambda: server.requests)
        write_model(tmp_path / "late")
        assert dashboard.get("/api/models") == []
        for route in ("runs", "plans/preview", "selfcheck", "starter", "releases"):
            assert dashboard.ask("POST", f"/api/{route}", plan).status == 409, route
        assert dashboard.ask("GET", "/api/doctor").status == 409
        with Dashboard(cli) as second:
            assert run_id in second.ask("POST", "/api/runs", plan).error

        assert dashboard.get(f"/api/runs/{run_id}")["status"] == "running"
        assert dashboard.ask("DELETE", f"/api/runs/{run_id}").status == 409
        assert dashboard.get("/api/runs")[1]["label"] == old.label
        dashboard.post(f"/api/runs/{old.id}/label", {"label": "renamed"})
        assert dashboard.get("/api/runs")[1]["label"] == "renamed"

        dashboard.post("/api/stop")
        assert dashboard.finished(run_id)["status"] == "stopped"
    assert len(dashboard.get("/api/models")) == 1


def test_a_late_listener_gets_the_feed_and_the_tail_so_far(dashboard):
    with ScriptedServer([chunk(content="half a reply"), HANG]) as server:
        with dashboard.opened("GET", "/api/events") as early:
            assert next(updates(early))["progress"]["phase"] == "idle"
            run_id = dashboard.post("/api/runs", {"endpoints": [server.url]})["id"]
            next(update for update in updates(early) if "half a reply" in (update["tail"] or ""))
        with dashboard.opened("GET", "/api/events") as late:
            first = next(updates(late))
    assert (first["progress"]["run_id"], first["tail"]) == (run_id, "half a reply")
    assert run_id in first["feed"][0]["text"]


def test_a_tab_that_stops_reading_is_dropped(home, monkeypatch):
    monkeypatch.setattr(handler.Handler, "timeout", 0.3)
    with serving(home, "127.0.0.1", 0) as listener, socket.socket() as tab:
        before = set(threading.enumerate())
        tab.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        tab.connect(("127.0.0.1", listener.port))
        tab.sendall(b"GET /api/events HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert tab.recv(12) == b"HTTP/1.0 200"
        [thread] = set(threading.enumerate()) - before

        def is_dropped():
            for _ in range(20):
                listener.app.bench.events.narrate("info", "x" * 2000)
            return not thread.is_alive()

        eventually(is_dropped)


def test_a_key_goes_only_to_the_url_it_was_given_for_and_is_never_stored(cli, home, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "from-the-environment")
    configure(home)
    held, named, plain = (ScriptedServer(says("hi")) for _ in range(3))
    with held, named, plain, Dashboard(cli) as dashboard:
        dashboard.post("/api/endpoints/key", {"url": f"{held.url}/", "key": " typed-in \n"})
        endpoints = [f"a={held.url}", {"url": named.url, "key_env": "OPENAI_API_KEY"}, f"c={plain.url}"]
        dashboard.finished(dashboard.post("/api/runs", {"endpoints": endpoints})["id"])
    sent = [server.headers[0].get("Authorization") for server in (held, named, plain)]
    assert sent == ["Bearer typed-in", "Bearer from-the-environment", None]
    stored = b"".join(path.read_bytes() for path in home.root.rglob("*") if path.is_file())
    assert b"typed-in" not in stored and b"from-the-environment" not in stored


def test_a_failed_job_and_a_failed_server_say_why(dashboard, home):
    dashboard.post("/api/check", {"task": "speed", "content": HELLO})
    job = dashboard.job_done()
    assert (job["state"], "is not a build task" in job["error"]) == ("failed", True)

    configure(home, frameworks={"broken": fake("--fail", "error: no such weights")})
    dashboard.post("/api/server", {"framework": "broken"})
    served = eventually(lambda: (now := dashboard.get("/api/live")["served"])["state"] == "failed" and now)
    assert "no such weights" in served["error"]


def test_the_starter_runs_as_a_job_and_keeps_what_is_installed(home, monkeypatch):
    wanted = starter.offer(Machine(os="Debian", arch="x86_64"))
    monkeypatch.setattr(starter, "offer", lambda: wanted)
    monkeypatch.setattr(starter._Installer, "has_engine", lambda self: True)
    write_model(home.starter / "models" / wanted.model)
    with contextlib.closing(App(home)) as app:
        dispatch(app, "POST", "/api/starter", {}, b"{}")
        eventually(lambda: app.job.state != "running")
        job = json.loads(dispatch(app, "GET", "/api/job", {}, b"").body)
    assert (job["kind"], job["state"], job["result"]) == ("starter", "done", f"{wanted.model}@starter")


def test_no_run_starts_beside_the_self_check(dashboard):
    assert dashboard.post("/api/selfcheck")["kind"] == "selfcheck"
    assert "selfcheck job is under way" in dashboard.ask("POST", "/api/runs", {}).error


def test_every_route_is_documented():
    documented = set(re.findall(r"`(GET|POST|DELETE) (/api/[\w/-]+)", (ROOT / "docs/http.md").read_text()))
    assert documented - {("GET", "/api/events")} == {(method, path) for method, path, _ in ROUTES}
