"""Real agents mend `bugfix` in their sandbox, told how by a scripted server."""

import pytest

from tests.support.agents import runs, writes
from tests.support.repositories import BUGFIX_DIFF, UNITTEST, works
from tests.support.scripted import ScriptedServer, says

pytestmark = pytest.mark.real


@pytest.mark.parametrize("agent", ["pi", "hart", "opencode", "claude", "codex"])
def test_it_solves_bugfix(agent, cli, home, real):
    replies = (
        writes("fix.patch", BUGFIX_DIFF.read_text()),
        runs(f"git apply fix.patch && rm fix.patch && {UNITTEST} && git diff --stat"),
        says("Done."),
    )
    with ScriptedServer(*replies) as server:
        (cell,) = cli.json("run", "--endpoint", server.url, "--harness", agent, "--task", "bugfix")["cells"]
    assert (works(cell), cell["detail"]["failed_tool_calls"], cell["detail"]["set_aside"]) == (
        (16, 16),
        0,
        [],
    )
    assert "Ran 2 tests" in str(server.requests[2]) and "4 files changed" in str(server.requests[2])


def test_aider_is_shown_the_files_and_its_edit_is_scored(cli, real):
    spans = (BUGFIX_DIFF.with_name("files") / "rooms/spans.py").read_text()
    reply = f"rooms/spans.py\n```\n{spans.replace('minutes = int', 'minutes += int')}```\n"
    with ScriptedServer(says(reply, gap_s=0)) as server:
        (cell,) = cli.json("run", "--endpoint", server.url, "--harness", "aider", "--task", "bugfix")["cells"]
    assert works(cell) == (2, 16) and "def shares" in str(server.requests[0])
