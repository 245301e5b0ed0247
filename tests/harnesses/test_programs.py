"""Finding agents, behind stand-ins for each version manager that need the user's home as the real ones do."""

import json
from pathlib import Path

import pytest

from benchtest.config import Config, HarnessConfig
from benchtest.harnesses.registry import harnesses
from tests.support.agents import AgentCell

SYSTEM = "/usr/bin:/bin"
# The "node" that runs the agent's script, so that the agent's page names the interpreter that was used.
NODE = '#!/bin/sh\necho "$0" > index.html\n'


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def installation(prefix):
    program(prefix / "bin/node", NODE)
    link(prefix / "bin/tool", program(prefix / "lib/node_modules/tool/cli.js", "#!/usr/bin/env node\n"))
    return prefix / "bin"


def manager(path, folder):
    under_home = folder.relative_to(Path.home())
    answer = f'"$HOME/{under_home}/$2"'
    return program(path, f'#!/bin/sh\n[ "$1" = which ] && [ -e {answer} ] && echo {answer}\n')


def managed_by(name):
    """Gives the folder for PATH, and the real one."""
    root = Path.home() / {"mise": ".local/share/mise", "nvm": ".config/nvm"}.get(name, f".{name}")
    real = installation(root / "installs/22")
    if name == "nvm":
        return real, real
    shims = root / ("bin" if name == "volta" else "shims")
    tool = manager(Path.home() / ".local/bin/mise" if name == "mise" else root / "bin" / name, real)
    for command in ("tool", "node", "absent"):
        if name == "volta":
            link(shims / command, program(shims / "volta-shim", "#!/bin/sh\nexit 9\n"))
        elif name == "mise":
            link(shims / command, tool)
        else:
            program(shims / command, f'#!/bin/sh\nexec "$HOME/.{name}/bin/{name}" exec {command} "$@"\n')
    return shims, real


def probe(harness_id, **entry):
    return harnesses(Config(harnesses={harness_id: HarnessConfig(**entry)}))[harness_id].probe()


@pytest.mark.parametrize("name", ["pyenv", "asdf", "mise", "volta", "nvm"])
def test_an_agent_and_its_interpreter_are_found_behind_a_version_manager(name, home, monkeypatch):
    on_path, real = managed_by(name)
    monkeypatch.setenv("PATH", f"{on_path}:{SYSTEM}")
    delivery = AgentCell(home).run("mine", ("tool",))
    assert delivery.artifact.read_text() == f"{real}/node\n"
    assert not probe("mine", cmd=("absent",)).found


def test_the_models_commands_find_the_real_tools_too(home, monkeypatch):
    shims, real = managed_by("asdf")
    monkeypatch.setenv("PATH", f"{shims}:.:{SYSTEM}")
    cell = AgentCell(home)
    assert cell.run("mine", ("sh", "-c", 'echo "$PATH"; node')).artifact.read_text() == f"{real}/node\n"
    assert {str(shims), "."}.isdisjoint(cell.log.strip().split(":"))


def test_a_first_line_that_names_a_shim(home, tmp_path):
    shims, real = managed_by("pyenv")
    agent = program(tmp_path / "agent", f"#!{shims}/node\n")
    assert AgentCell(home).run("mine", (str(agent),)).artifact.read_text() == f"{real}/node\n"


def test_a_shim_with_nothing_behind_it_is_passed_over(tmp_path, monkeypatch):
    further = program(tmp_path / "absent", "#!/bin/sh\n")
    monkeypatch.setenv("PATH", f"{managed_by('pyenv')[0]}:{tmp_path}:{SYSTEM}")
    assert probe("mine", cmd=("absent",)).path == str(further.resolve())


def test_the_table_has_the_built_in_ones_and_then_the_users_own():
    own = {
        "mine": HarnessConfig(cmd=("sh",)),
        "pi": HarnessConfig(name="π"),
        "raw": HarnessConfig(name="one"),
    }
    table = harnesses(Config(harnesses=own))
    assert list(table) == [
        "raw",
        "rawplus",
        "pi",
        "opencode",
        "aider",
        "hart",
        "claude",
        "codex",
        "qwen",
        "mine",
    ]
    assert [harness.runs_commands for harness in table.values()] == [False] * 2 + [True] * 8
    assert [table[name].name for name in own] == ["mine", "π", "one"]
    assert table["hart"].probe().found


@pytest.mark.parametrize(
    ("name", "fix"),
    [("aider", "pip"), *((name, "npm install") for name in ("pi", "opencode", "claude", "codex", "qwen"))],
)
def test_a_missing_agent_comes_with_its_install_command(name, fix, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    install = probe(name)
    assert (install.found, install.problem) == (False, f"{name} is not installed")
    assert fix in install.fix


@pytest.mark.parametrize(
    ("name", "command", "target"),
    [
        ("claude", ".local/bin/claude", ".local/share/claude/versions/2.1.0"),
        ("claude", ".claude/local/node_modules/.bin/claude", ".claude/local/node_modules/cli/claude"),
        ("codex", ".local/bin/codex", ".codex/packages/standalone/current/bin/codex"),
    ],
)
def test_an_installers_folder_need_not_be_on_path_and_the_login_stays_hidden(
    name, command, target, home, monkeypatch
):
    monkeypatch.setenv("PATH", SYSTEM)
    login = program(Path.home() / f".{name}/auth.json", "plum")
    script = f'#!/bin/sh\n[ "$1" = --version ] && exec echo 2.1.0\necho "ran $(cat {login})" > index.html\n'
    link(Path.home() / command, program(Path.home() / target, script))
    assert probe(name).version == "2.1.0"
    assert AgentCell(home).run(name).artifact.read_text() == "ran \n"


def test_a_new_id_with_no_cmd_says_so():
    install = probe("mine", name="Mine")
    assert (install.found, install.problem) == (False, "harnesses.mine has no cmd")


def test_asking_for_a_version_leaves_the_users_home_alone(tmp_path):
    program(tmp_path / "opencode", '#!/bin/sh\nmkdir "$HOME/.local"\necho opencode v2.2.5\n')
    assert probe("opencode", env={"PATH": str(tmp_path)}).version == "2.2.5"
    assert not any(Path.home().iterdir())


@pytest.mark.parametrize(("node", "found"), [("20.11.1", False), ("22.19.0", True)])
def test_pi_on_an_old_node_is_not_offered(node, found, tmp_path):
    package = tmp_path / "lib/node_modules/@earendil-works/pi-coding-agent"
    link(tmp_path / "bin/pi", program(package / "dist/bundle/cli.js", "#!/usr/bin/env node\n"))
    (package / "package.json").write_text(json.dumps({"version": "1.10.0"}))
    program(tmp_path / "bin/node", f"#!/bin/sh\necho v{node}\n")
    install = probe("pi", env={"PATH": str(tmp_path / "bin")})
    assert install.found == found
    assert install.version == "1.10.0" if found else "needs Node 22.19" in install.problem
