from urllib.parse import urlsplit

from benchtest.files import MAX_FILE_BYTES
from tests.support.dashboard import Dashboard, configure
from tests.support.runs import make_cell, make_run, store_run
from tests.support.scripted import ScriptedServer, says
from tests.support.system import ROOT


def test_only_this_machines_names_are_answered_on_either_origin(dashboard):
    for port in (dashboard.port, dashboard.artifact_port):
        for host in ("rebound.example", f"localhost.example:{port}", "localhost@example", "192.0.2.1", ""):
            for path in ("/", "/api/runs", "/api/events"):
                assert dashboard.ask("GET", path, headers={"Host": host}, port=port).status == 403
    for host in (f"localhost:{dashboard.port}", f"[::1]:{dashboard.port}", "LOCALHOST:8000"):
        assert dashboard.ask("GET", "/", headers={"Host": host}).status == 200


def test_a_change_must_be_json_from_our_own_origin(dashboard, home):
    run = store_run(home, make_run([make_cell()]))

    def label(**headers):
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return dashboard.ask("POST", f"/api/runs/{run.id}/label", {"label": "new"}, named).status

    for origin in ("null", "http://site.example", f"http://127.0.0.1:{dashboard.artifact_port}"):
        assert label(Origin=origin) == 403
    assert label(Sec_Fetch_Site="same-site") == 403
    for kind in ("text/plain", "application/x-www-form-urlencoded", "text/plain; application/json"):
        assert label(Content_Type=kind) == 415
    assert dashboard.ask("GET", "/api/runs", headers={"Sec-Fetch-Site": "cross-site"}).status == 403
    assert dashboard.get("/api/runs")[0]["label"] == ""

    assert label(Origin=dashboard.url.rstrip("/"), Content_Type="application/json; charset=utf-8") == 200
    assert dashboard.get("/api/runs")[0]["label"] == "new"


def test_bad_requests_get_a_reason(dashboard):
    for method, path, body, headers, status, reason in (
        ("POST", "/api/runs", b"{", {}, 400, "line 1"),
        ("POST", "/api/runs", b"[]", {}, 400, "expected an object"),
        ("POST", "/api/runs", b"[" * 100_000, {}, 400, "nested deeper"),
        ("POST", "/api/runs", b"", {"Content-Length": str(MAX_FILE_BYTES + 1)}, 413, "16 MiB"),
        ("POST", "/api/runs", b"", {"Content-Length": "-1"}, 411, "Content-Length"),
        ("POST", "/api/pause", {"paused": "yes"}, {}, 400, "true or false"),
        ("GET", "/api/models?ctx=lots", None, {}, 400, "whole number"),
        ("GET", "/api/runs/..%2Fconfig", None, {}, 404, "not a run id"),
        ("GET", "/api/runs/absent", None, {}, 404, "no run"),
        ("GET", "/config.json", None, {}, 404, "no route"),
        ("GET", "/api/stop", None, {}, 405, "Use POST"),
    ):
        answer = dashboard.ask(method, path, body, headers)
        assert (answer.status, reason in answer.error) == (status, True), (path, answer.error)


def test_no_route_sets_a_command_or_runs_a_folder_by_path(dashboard, home, tmp_path):
    before = home.config.read_text()
    for key in ("start_cmd", "cmd", "env"):
        assert dashboard.ask("POST", "/api/frameworks/mlxlm/model", {key: ["true"]}).status == 400
        plan = {"frameworks": [{"id": "mlxlm", key: ["true"]}]}
        assert "unknown key" in dashboard.ask("POST", "/api/runs", plan).error
    assert dashboard.ask("POST", "/api/frameworks/new/model", {"model": "x"}).status == 400
    assert home.config.read_text() == before

    folder, ran = tmp_path / "task", tmp_path / "ran"
    folder.mkdir()
    (folder / "prompt.md").write_text("Build a page.")
    (folder / "checks.py").write_text(f"open({str(ran)!r}, 'w')")
    with ScriptedServer(says("hi")) as server:
        for ref in (str(folder), f"replay:/{'../' * 20}{folder}"):
            for plan in ({"tasks": [ref]}, {"anchor": {"framework": "e", "task": ref}}):
                for route in ("/api/runs", "/api/plans/preview"):
                    answer = dashboard.ask("POST", route, {"endpoints": [f"e={server.url}"], **plan})
                    assert "takes no paths" in answer.error
            assert "takes no paths" in dashboard.ask("POST", "/api/check", {"task": ref, "content": ""}).error
    assert not ran.exists()


def test_the_page_runs_only_its_own_script_and_loads_nothing_from_elsewhere(dashboard):
    answer = dashboard.ask("GET", "/")
    policy = answer.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert f'content="http://127.0.0.1:{dashboard.artifact_port}"'.encode() in answer.body
    source = (ROOT / "index.html").read_text()
    for sink in ("innerHTML", "outerHTML", "insertAdjacentHTML", "document.write", "DOMParser", "https://"):
        assert sink not in source


def test_any_other_bind_needs_the_token_on_both_origins(cli, home):
    run = store_run(home, make_run([make_cell(artifact="outputs/r/c001/index.html")]))
    with ScriptedServer(says("hi")) as server:
        configure(home, host="0.0.0.0", frameworks={"mlxlm": {"port": server.server_port}})
        with Dashboard(cli) as dashboard:
            query = urlsplit(dashboard.address).query
            places = ((dashboard.port, "/api/runs"), (dashboard.artifact_port, f"/{run.cells[0].artifact}"))

            def statuses(**headers):
                return {dashboard.ask("GET", path, headers=headers, port=p).status for p, path in places}

            assert statuses() == statuses(Authorization="Bearer wrong é") == {401}
            assert dashboard.ask("GET", "/?token=wrong").status == 401
            welcome = dashboard.ask("GET", f"/?{query}")
            assert (welcome.status, welcome.headers["Location"]) == (303, "/")
            assert "HttpOnly" in welcome.headers["Set-Cookie"]
            given = {
                "Cookie": "other=1; " + welcome.headers["Set-Cookie"].partition(";")[0],
                "Authorization": query.replace("token=", "Bearer "),
            }
            assert statuses(Cookie=given["Cookie"]) == statuses(Authorization=given["Authorization"]) == {200}
            assert statuses(Host="rebound.example", **given) == {403}

            relay = f"/api/relay/{server.server_port}/v1/chat/completions"
            assert dashboard.ask("POST", relay, {"messages": []}, given).status == 200
            assert not given.keys() & server.headers[0].keys()
