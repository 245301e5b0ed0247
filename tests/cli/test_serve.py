import json
import signal
import socket

import pytest

from tests.support.dashboard import Dashboard, configure, fake
from tests.support.fake_server import read_pids
from tests.support.system import eventually, is_alive


def test_a_port_that_is_taken_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        done = cli("serve", "--no-browser", "--port", port)
    assert done.returncode == 2
    assert f"Port {port} is in use by another program" in done.stderr and "--port" in done.stderr


def test_a_second_benchtest_points_to_the_first(cli):
    with Dashboard(cli) as first:
        done = cli("serve", "--no-browser", "--port", first.port)
        assert done.returncode == 2
        assert f"another benchtest. Open {first.url}" in done.stderr
        assert first.get("/api/runs") == []


def test_a_broken_config_is_reported_and_kept(cli, home):
    home.config.write_text('{\n  "prot": 7090\n}')
    done = cli("serve", "--no-browser", "--port", 0)
    assert done.returncode == 2
    assert "line 2" in done.stderr and '"port"' in done.stderr
    assert home.config.read_text() == '{\n  "prot": 7090\n}'


def test_a_port_out_of_range_is_refused(cli):
    assert "is not a port" in cli("serve", "--no-browser", "--port", 70000).stderr


def test_a_data_folder_that_cannot_be_written_is_explained(cli, tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # unlike permissions, this stops root too
    monkeypatch.setenv("BENCHTEST_HOME", str(tmp_path / "file" / "data"))
    with Dashboard(cli) as dashboard:
        assert "cannot be written" in dashboard.ask("POST", "/api/runs", {"frameworks": ["mlxlm"]}).error
        assert "cannot be written" in dashboard.get("/api/setup")["problems"][0]
        assert "BENCHTEST_HOME" in dashboard.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_and_its_server_and_keeps_the_cells(cli, home, tmp_path, number):
    pids, requests = tmp_path / "pids", tmp_path / "requests"
    configure(home, frameworks={"one": fake("--hang-on", 2, "--pids", pids, "--requests", requests)})
    with Dashboard(cli) as dashboard:
        run_id = dashboard.post("/api/runs", {"frameworks": ["one"], "harnesses": ["raw", "rawplus"]})["id"]
        eventually(lambda: requests.exists() and len(requests.read_text().splitlines()) == 2)
        dashboard.process.send_signal(number)
        assert dashboard.process.wait(30) == 130
    run = json.loads((home.runs / f"{run_id}.json").read_text())
    assert (run["status"], [cell["status"] for cell in run["cells"]]) == ("stopped", ["done", "stopped"])
    assert not any(map(is_alive, read_pids(pids)))
