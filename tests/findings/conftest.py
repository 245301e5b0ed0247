import json

import pytest

from tests.support.dashboard import browser, configure, dashboard, page  # noqa: F401 (fixtures)
from tests.support.scripted import ScriptedServer
from tests.support.sessions import agent


@pytest.fixture
def run_agents(cli, home):
    """Runs each agent, given by its habits, on a scripted server. Gives the command's result and the run."""
    (home.tasks / "note").mkdir(parents=True)
    (home.tasks / "note/prompt.md").write_text("Write a note.")
    (home.tasks / "note/task.json").write_text('{"artifact": "note.md"}')

    def run(reply, protocols=(), **agents):
        configure(home, harnesses={name: agent(*habits.split()) for name, habits in agents.items()})
        with ScriptedServer(reply, protocols=protocols, chat_paths=("/chat/completions",)) as server:
            done = cli("run", "--endpoint", server.url, "--task", "note", *(f"--harness={n}" for n in agents))
        return done, json.loads(
            max(home.runs.glob("2*.json"), key=lambda path: path.stat().st_mtime).read_text()
        )

    return run
