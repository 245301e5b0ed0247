"""`benchtest mcp`, through the protocol's official client."""

import asyncio
import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from mcp import Client, StdioServerParameters

from benchtest.records.findings import Finding
from benchtest.records.plan import Endpoint, Plan
from benchtest.store.run_files import save_run
from tests.support.dashboard import configure, fake
from tests.support.runs import big_run, make_cell, make_run
from tests.support.system import ROOT

PLAN = {"frameworks": ["quick=m", "slow=m"], "tasks": ["hello"], "settings": {"repeats": 2}}


def talk(dialogue):
    """`dialogue` gets the client, and a function that calls a tool and gives its text."""

    async def connected():
        env = {**os.environ, "PYTHONPATH": str(ROOT)}
        async with Client(
            StdioServerParameters(command=sys.executable, args=["-m", "benchtest", "mcp"], env=env)
        ) as client:

            async def call(name, fails=False, **arguments):
                result = await client.call_tool(name, arguments)
                assert result.is_error == fails, result.content[0].text
                return result.content[0].text

            await dialogue(client, call)

    asyncio.run(connected())


def test_a_client_lists_the_tools_starts_a_run_and_reads_its_verdict(home, cli):
    configure(home, frameworks={"quick": fake(), "slow": fake("--gap-s", 0.02)})

    async def dialogue(client, call):
        tools = (await client.list_tools()).tools
        assert {"machine", "models", "preview_run", "start_run", "stop_run", "read_run"} <= {
            t.name for t in tools
        }
        assert sum(len(tool.model_dump_json(exclude_none=True)) for tool in tools) < 6000
        assert "quick, slow" in await call("machine")
        assert "hf download" in await call("models", suggest=True, ctx_tokens=1024)
        assert "4 cells" in await call("preview_run", plan=PLAN)
        run_id = (await call("start_run", plan=PLAN)).split()[2].rstrip(".")
        while "is done" not in (result := await call("follow_run")):
            pass
        [verdict] = cli.json("report", run_id)["verdicts"]
        assert verdict["reason"] in result and len(result) < 2000
        assert result == await call("read_run", run_id=run_id)
        assert run_id in await call("list_runs", words="slow")

    talk(dialogue)


def test_a_run_is_followed_stopped_and_resumed_and_ends_with_the_server(home, cli):
    configure(home, frameworks={"stuck": fake("--hang-on", 1)})

    async def dialogue(_, call):
        assert "has started no run" in await call("follow_run", fails=True)
        run_id = (await call("start_run", plan={"frameworks": ["stuck=m"]})).split()[2].rstrip(".")
        assert "0/1 cells" in await call("follow_run", wait_s=0.5)
        assert "under way" in await call("start_run", fails=True, plan={"frameworks": ["stuck=m"]})
        assert "nothing" in await call("read_run", fails=True, run_id="nothing")
        waiting = asyncio.create_task(call("follow_run"))
        assert "is stopped" in await call("stop_run") and "is stopped" in await waiting
        await call("resume_run", run_id=run_id)

    talk(dialogue)
    assert [run["status"] for run in cli.json("runs")] == ["stopped"]


def test_findings_and_comparisons_are_short(home):
    save_run(home, before := big_run("before"))
    save_run(
        home,
        replace(
            before,
            id="after",
            cells=tuple(replace(c, wall_s=c.wall_s and c.wall_s * 2) for c in before.cells),
        ),
    )
    findings = [Finding(kind="cache-missed", cause="server", cost_s=n, text=f"Turn {n}") for n in range(30)]
    save_run(home, make_run([make_cell(findings=tuple(findings))], "slow"))

    async def dialogue(_, call):
        lines = (await call("read_findings", run_id="slow")).splitlines()
        assert (lines[0], lines[-1]) == (
            "c001 omlx + raw, cache-missed, cause server: Turn 29",
            "... and 10 more.",
        )
        compared = await call("compare_runs", baseline="before", candidate="after")
        assert "regressed" in compared.splitlines()[0] and len(compared) < 5000

    talk(dialogue)


def test_no_tool_chooses_a_program_a_path_a_key_or_another_host(home, tmp_path):
    configure(home, frameworks={"quick": fake()})
    (tmp_path / "prompt.md").write_text("Hello")
    refused = {
        "unknown key": {"frameworks": [{"id": "quick", "start_cmd": ["id"]}]},
        "takes no paths": {"frameworks": ["quick=m"], "tasks": [str(tmp_path)]},
        "takes no key": {"endpoints": [{"url": "http://127.0.0.1:1", "key_env": "HOME"}]},
        "on this machine": {"endpoints": ["http://example.invalid"]},
        "Only the user": {"frameworks": ["quick=m"], "settings": {"allow_unconfined": True}},
    }

    async def dialogue(_, call):
        for message, plan in refused.items():
            for tool in ("preview_run", "start_run"):
                assert message in await call(tool, fails=True, plan=plan)
        assert "Did you mean" in await call("read_run", fails=True, runid="x")
        await call("read_run", fails=True, run_id=str(home.config))

    talk(dialogue)
    assert not list(home.runs.glob("*.json"))


def test_a_stored_run_that_sends_a_key_is_not_resumed(home):
    plan = Plan(endpoints=(Endpoint("http://127.0.0.1:1/v1", models=("m",), key_env="UNSET_KEY"),))
    save_run(home, make_run([make_cell()], "paid", plan=plan, status="stopped"))

    async def dialogue(_, call):
        assert "Use `benchtest resume`" in await call("resume_run", fails=True, run_id="paid")

    talk(dialogue)


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("{", -32700),
        ("[" * 5000, -32700),
        ("[]", -32600),
        ('{"id": 1, "method": "resources/list"}', -32601),
        ('{"id": 1, "method": "tools/call", "params": {"name": "shell"}}', -32602),
    ],
    ids=range(5),
)
def test_a_bad_message_gets_an_error_and_the_server_goes_on(cli, line, code):
    lines = [line, '{"method": "notifications/initialized"}', '{"id": "last", "method": "ping"}', ""]
    answers = map(
        json.loads, cli.start("mcp", stdin=subprocess.PIPE).communicate("\n".join(lines))[0].splitlines()
    )
    assert {a.get("error", {}).get("code") or a["id"] for a in answers} == {code, "last"}
