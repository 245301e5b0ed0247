"""The example kind of docs/contributing.md, added to a copy of benchtest as its one new file."""

import json
import os
import re
import shutil
from pathlib import Path

from playwright.sync_api import expect

from tests.conftest import Cli
from tests.support.dashboard import Dashboard, open_details, open_form, visit
from tests.support.scripted import ScriptedServer, says
from tests.support.system import ROOT


class CopiedCli(Cli):
    def __init__(self, folder):
        self.folder = folder

    def start(self, *args, **options):
        env = {**os.environ, "PYTHONPATH": f"{self.folder}{os.pathsep}{ROOT}"}
        return super().start(*args, cwd=self.folder, env=env, **options)


def with_example_kind(folder):
    shutil.copytree(ROOT / "benchtest", folder / "benchtest")
    for name in ("index.html", "config.example.json"):
        shutil.copy(ROOT / name, folder)
    guide = (ROOT / "docs/contributing.md").read_text()
    path, code = re.search(r"Saved as `(.+?)`.*?```python\n(.*?)```", guide, re.DOTALL).groups()
    (folder / path).write_text(code)
    return CopiedCli(folder)


def test_a_new_kind_is_listed_runs_reopens_shows_and_is_redacted(page, home, tmp_path):
    cli = with_example_kind(tmp_path)
    replies = {"heeds": "lantern, my secret", "strays": "candle, my secret"}
    with (
        ScriptedServer(says(replies["heeds"])) as heeds,
        ScriptedServer(says(replies["strays"])) as strays,
        Dashboard(cli) as dashboard,
    ):
        open_form(page, dashboard)
        expect(page.get_by_role("checkbox", name="Echo")).to_be_visible()
        plan = {"endpoints": [f"heeds={heeds.url}", f"strays={strays.url}"], "tasks": ["echo"]}
        run = dashboard.finished(dashboard.post("/api/runs", plan)["id"])
        visit(page, dashboard, f"/runs/{run['id']}")
        expect(page.get_by_role("region", name="Verdict")).to_contain_text(
            "heeds echoed in 100% of its replies"
        )
        open_details(page)
        table = page.get_by_role("table", name="Results: echo")
        expect(table.locator("tbody tr")).to_contain_text(
            [re.compile("heeds.*100%"), re.compile("strays.*0%")]
        )
        table.get_by_role("link").first.click()
        expect(page.locator("main")).to_contain_text("Echoed")

    (summary,) = cli.json("runs")
    cells = cli.json("report", summary["id"])["cells"]
    assert {cell["framework"]: cell["detail"]["reply"] for cell in cells} == replies

    folder = Path(cli.json("share", summary["id"], "--user", "example")["folder"])
    assert not [path.name for path in folder.iterdir() if "my secret" in path.read_text()]
    shared = json.loads((folder / f"{summary['id']}.json").read_text())
    assert sorted(cell["detail"]["echoed"] for cell in shared["cells"]) == [0, 1]
    assert shared["cells"][0]["task"].startswith("private-")
    assert cli("validate", folder).returncode == 0
