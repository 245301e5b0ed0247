"""What confined code can and cannot do. Every file and server that it tries is made by the test."""

import json
import os
import socket
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from benchtest.home import PACKAGE_DIR, Home
from benchtest.machine.sandbox import bubblewrap, confinement, macos, policy, sandbox_exec
from benchtest.machine.sandbox.confinement import Finished, probe, run_confined
from benchtest.machine.sandbox.policy import SandboxPolicy, access_to, path_rules
from tests.support.agents import AgentCell, configure, run_arguments, sandbox, script_cmd
from tests.support.scripted import ScriptedServer, says
from tests.support.system import ROOT

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="about bubblewrap")

TRY_EACH = """
import socket
def works(action, target):
    try:
        action(target)
    except OSError:
        return False
    return True
read = lambda path: open(path, "rb").read(1)
create = lambda path: open(os.path.expandvars(path), "a").close()
connect = lambda port: socket.create_connection(("127.0.0.1", port), 5)
dial = lambda path: socket.socket(socket.AF_UNIX).connect(path)
"""


def possible(cell, folder, action, targets):
    """Those of `targets` on which an agent's `action` succeeds."""
    listed = [target if isinstance(target, int) else str(target) for target in targets]
    code = f"{TRY_EACH}print(json.dumps([works({action}, target) for target in {listed!r}]))"
    cell.run("mine", script_cmd(folder, code))
    return [target for target, worked in zip(targets, json.loads(cell.log), strict=True) if worked]


def planted(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("private")
    return [folder / name for name in names]


@pytest.fixture
def open_tmp(monkeypatch):
    """Linux hides all of /tmp, where a test's files are. That would pass these tests for the wrong reason."""
    monkeypatch.setattr(policy, "SOCKET_FOLDERS", ())


def test_the_probe_proves_the_sandbox_and_leaves_nothing(home):
    if sys.platform == "linux" and os.system(
        "bwrap --unshare-all --ro-bind / / --proc /proc true 2>/dev/null"
    ):
        pytest.skip("bubblewrap does not work here")
    assert probe(home).method == ("sandbox-exec" if sys.platform == "darwin" else "bubblewrap")
    assert not any(home.work.iterdir())


def test_the_probe_notices_a_sandbox_that_confines_nothing(home, monkeypatch):
    for backend in (bubblewrap, sandbox_exec):
        monkeypatch.setattr(backend, "wrapper", lambda _: [])
    monkeypatch.setattr(confinement, "_native_method", lambda: "sandbox-exec")
    found = probe(home)
    assert found.method is None
    assert found.problem == (
        "under sandbox-exec, a file outside the workspace can be written; the data folder can be read; "
        "benchtest's source can be read; other local servers can be reached"
    )


@on_linux
def test_a_missing_bubblewrap_comes_with_its_install_command(home, monkeypatch):
    monkeypatch.setenv("PATH", str(home.root))
    found = probe(home)
    assert (found.method, found.problem) == (None, "bubblewrap is not installed")
    assert "apt install bubblewrap" in found.fix


def test_a_data_folder_that_cannot_be_written_is_a_problem_not_a_crash(home):
    sandbox()
    home.work.write_text("a file in the folder's place")
    assert "BENCHTEST_HOME" in probe(home).fix


def test_an_agent_writes_only_its_workspace_and_private_state(home, tmp_path):
    cell = AgentCell(home)
    own = ["inside", "$HOME/a", "$TMPDIR/b"]
    others = ["../beside", home.config, cell.dir / "index.html", Path.home() / "a", tmp_path / "a"]
    assert possible(cell, tmp_path, "create", [*own, *others]) == own


def test_keys_settings_and_other_work_cannot_be_read(home, tmp_path, monkeypatch, open_tmp):
    monkeypatch.setenv("GNUPGHOME", str(tmp_path / "moved"))
    keys = (".ssh/id_ed25519", ".aws/credentials", ".netrc", ".config/gh/hosts.yml", ".zshrc")
    settings = (".pi/agent/auth.json", ".local/share/opencode/auth.json", ".aider.conf.yml")
    data = ("config.json", "runs/a.json", "outputs/run/c000/index.html", "work/run/c000/index.html")
    private = [
        *planted(Path.home(), *keys, *settings, "Library/Keychains/login.keychain-db"),
        *planted(home.root, *data, "harness-configs/run/c000/a", "tasks/mine/checks.py", "suites/mine.json"),
        *planted(tmp_path, "moved/key", "task/checks.py", "suite.json"),
        *planted(home.root.parent, ".git/config"),
    ]
    private += planted(Path.home(), "notes.txt", "Documents/shop/.env")
    ordinary = planted(tmp_path, "elsewhere/notes.txt")
    cell = AgentCell(home, hidden=(tmp_path / "task", tmp_path / "suite.json"))
    assert possible(cell, tmp_path, "read", [*private, *ordinary]) == ordinary


def test_folders_that_are_links_are_hidden_where_they_really_are(home, tmp_path, open_tmp):
    private = planted(tmp_path, "disk/outputs/old.html", "dotfiles/ssh/id_rsa")
    home.outputs.symlink_to(tmp_path / "disk/outputs")
    (Path.home() / ".ssh").symlink_to(tmp_path / "dotfiles/ssh")
    assert possible(AgentCell(home), tmp_path, "read", private) == []


def test_benchtests_checks_tests_and_history_cannot_be_read(home, tmp_path, open_tmp):
    own = [*PACKAGE_DIR.glob("tasks/*/checks.py"), *ROOT.glob("tests/tasks/solutions/*/*"), Path(__file__)]
    assert possible(AgentCell(home), tmp_path, "read", [*own, ROOT / ".git/HEAD", ROOT / "LICENSE"]) == []


def test_a_data_folder_inside_the_checkout(home):
    work_dir = ROOT / "work/run/c001"
    rules = dict(path_rules(Home(ROOT), write=[work_dir], read=[ROOT / "hart"], named=[ROOT / "qa.py"]))
    expected = {"work/run/c001/a": "write", "hart/hart.py": "read", "qa.py": "read"}
    expected |= dict.fromkeys(("work/run/c002", "tests", ".git", "benchtest/tasks", "config.json"), "hidden")
    assert {name: access_to(ROOT / name, rules) for name in expected} == expected


def test_the_history_of_a_linked_work_tree_is_hidden(tmp_path, open_tmp):
    main, data = tmp_path.resolve() / "main", tmp_path.resolve() / "linked/data"
    planted(main, ".git/worktrees/linked/commondir")[0].write_text("../..\n")
    planted(data.parent, ".git")[0].write_text(f"gitdir: {main}/.git/worktrees/linked\n")
    assert access_to(main / ".git/objects", dict(path_rules(Home(data), write=[]))) == "hidden"


def test_a_program_in_a_hidden_folder_runs_without_opening_the_folder(home):
    (secret,) = planted(Path.home(), ".opencode/auth.json")
    (program,) = planted(Path.home(), ".opencode/bin/agent")
    program.write_text(f"#!/bin/sh\ncat '{secret}' > index.html || echo refused > index.html\n")
    program.chmod(0o755)
    (home.root / "link").symlink_to(program)
    assert AgentCell(home).run("mine", (str(home.root / "link"),)).artifact.read_text() == "refused\n"


def program(path, text):
    planted(path.parent, path.name)[0].write_text(text)
    path.chmod(0o755)
    return path


def linked(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def as_uv_installs(user):
    """A link to a virtual environment, whose Python is reached through a link to a folder."""
    pythons, venv = user / ".local/share/uv/python", user / ".local/share/uv/tools/agent"
    program(pythons / "3.12.1/bin/python3.12", '#!/bin/sh\nexec /bin/sh "$@"\n')
    linked(pythons / "3.12", pythons / "3.12.1")
    linked(venv / "bin/python", pythons / "3.12/bin/python3.12")
    needed = planted(user, pythons / "3.12.1/lib/os.py", venv / "pyvenv.cfg", venv / "lib/agent/main.py")
    script = program(venv / "bin/agent", f'#!{venv}/bin/python\n. "$1"')
    return linked(user / ".local/bin/agent", script), needed


def as_nvm_installs(user):
    prefix = user / ".nvm/versions/node/v22"
    script = program(prefix / "lib/node_modules/agent/cli.js", '#!/bin/sh\n. "$1"')
    link = linked(prefix / "bin/agent", os.path.relpath(script, prefix / "bin"))
    return link, planted(prefix, "lib/node_modules/agent/node_modules/library/index.js")


def as_pnpm_installs(user):
    command = program(user / "Library/pnpm/agent", '#!/bin/sh\n. "$1"')
    return command, planted(command.parent, "global/5/node_modules/agent/cli.js")


def as_one_file(folder):
    return lambda user: (program(user / folder / "agent", '#!/bin/sh\n. "$1"'), [])


@pytest.mark.parametrize(
    "install",
    [as_uv_installs, as_nvm_installs, as_pnpm_installs, *map(as_one_file, ("bin", ".local/bin", "."))],
)
def test_a_program_below_the_home_folder_gets_what_it_needs_and_nothing_beside(install, home, open_tmp):
    command, needed = install(Path.home())
    private = [
        *planted(command.parent, "beside.env"),
        *planted(Path.home(), "lib/notes", ".local/share/notes", ".nvm/versions/node/v22/etc/npmrc"),
    ]
    tries = "".join(f"cat '{path}' >/dev/null && echo '{path}'\n" for path in (*needed, *private))
    script = program(Path.home() / "tries.sh", f"(echo ran\n{tries}) > index.html")
    delivery = AgentCell(home).run("mine", (str(command), str(script)))
    assert delivery.artifact.read_text().splitlines() == ["ran", *map(str, needed)]


def test_config_names_more_that_an_agent_may_read_and_keys_stay_hidden(cli, home, open_tmp):
    wanted, other, key = planted(Path.home(), "shop/lib/a.py", "diary/today", ".ssh/id_rsa")
    linked(Path.home() / "project", "shop")
    tries = "".join(
        f"cat {path} >/dev/null && echo {path};" for path in (Path.home() / "project/lib/a.py", other, key)
    )
    cmd = ["sh", "-c", f"({tries}) > index.html"]
    for readable, expected in (("~/project", 1), ("~", 2)):
        configure(home, mine={"cmd": cmd, "readable": [readable]})
        with ScriptedServer(says("unused")) as server:
            run = json.loads(cli(*run_arguments(server, "mine"), "--json").stdout)
        read = (home.cell_dir(run["id"], "c001") / "index.html").read_text().splitlines()
        assert [Path(line).resolve() for line in read] == [wanted, other][:expected]
    configure(home, mine={"cmd": cmd, "readable": ["shop"]})
    assert "start the path with / or ~/" in cli("doctor").stdout


def test_an_agent_reaches_the_meter_and_no_other_server(home, tmp_path):
    with ScriptedServer(says("hi")) as meter, ScriptedServer(says("hi")) as dashboard:
        ports = [meter.server_port, dashboard.server_port]
        assert possible(AgentCell(home, meter.url), tmp_path, "connect", ports) == ports[:1]


@on_linux
def test_the_private_network_has_no_route_and_the_process_table_no_strangers(home, tmp_path):
    code = """
    print(len(open("/proc/net/route").readlines()[1:]), sum(name.isdigit() for name in os.listdir("/proc")))
    print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("CapEff")))
    """
    cell = AgentCell(home)
    cell.run("mine", script_cmd(tmp_path, code))
    assert cell.log.split() == ["0", "2", "0" * 16]


@pytest.mark.parametrize("beside_the_agent", [False, True])
def test_the_users_unix_sockets_cannot_be_reached(beside_the_agent, home, tmp_path):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/my agent.sock")
        server.listen()
        agent_folder = Path(folder) if beside_the_agent else tmp_path
        assert possible(AgentCell(home), agent_folder, "dial", [server.getsockname()]) == []


def test_the_bridge_carries_large_and_parallel_calls_whole(home, tmp_path):
    code = """
    from concurrent.futures import ThreadPoolExecutor
    open(prompt_file, "w").write("é" * 50_000)
    print(json.dumps(list(ThreadPoolExecutor(8).map(lambda _: ask(), range(80)))))
    """
    with ScriptedServer(lambda request: says(str(len(request["messages"][0]["content"])), gap_s=0)) as meter:
        cell = AgentCell(home, meter.url)
        cell.run("mine", script_cmd(tmp_path, code))
    assert json.loads(cell.log) == ["50000"] * 80


@pytest.fixture
def graded(home):
    def run(code, timeout_s=60, cancel_check=lambda: False):
        sandbox()
        (work_dir := home.work / "grading").mkdir(parents=True, exist_ok=True)
        options = {"timeout_s": timeout_s, "cancel_check": cancel_check, "allow_unconfined": False}
        return run_confined([sys.executable, "-c", code], home=home, work_dir=work_dir, **options)

    return run


def test_graded_code_gives_its_status_and_both_streams(graded):
    code = "import sys; open('a', 'w'); print(sys.stdin.read() + 'é', flush=True); sys.exit('failed')"
    assert graded(code) == Finished(1, "é\nfailed\n", False)


def test_graded_code_has_no_network_and_no_sight_of_the_suite(graded, home):
    (suite,) = planted(home.suites, "mine.json")
    with ScriptedServer(says("hi")) as server:
        code = f"import os{TRY_EACH}print(works(connect, {server.server_port}), works(read, {str(suite)!r}))"
        assert graded(code).output == "False False\n"


def test_graded_code_cannot_read_the_home_folder(graded, open_tmp):
    (diary,) = planted(Path.home(), "Documents/diary.txt")
    assert graded(f"{TRY_EACH}print(works(read, {str(diary)!r}))").output == "False\n"


def test_graded_code_is_held_to_its_time(graded):
    assert graded("while True: pass", timeout_s=0.2) == Finished(None, "", True)
    assert graded("while True: pass", cancel_check=lambda: True) == Finished(None, "", False)


def test_graded_code_is_held_to_its_output_and_memory(graded, monkeypatch):
    flood = graded("while True: print('x' * 999)")
    assert (flood.status, len(flood.output), flood.breach) == (None, 2**20, "printed more than 1 MiB")
    small = replace(confinement.CODE_LIMITS, memory_bytes=2**26)
    monkeypatch.setitem(confinement.run_capped.__kwdefaults__, "limits", small)
    hog = graded("import os, time; held = os.urandom(1024) * 2**16; time.sleep(600)")
    assert hog == Finished(None, "", False, "used more than 64 MiB of memory")


def mac_profile(meter_port, taken_ports=(), listens=False):
    """The profile's lines, with each parameter replaced by its value, and the profile as it is sent."""
    checkout = Path('/Users/zoë/my ")bench')
    work_dir = checkout / "work/c1"
    rules = ((checkout, "hidden"), (checkout / "hart", "read"), (work_dir, "write"))
    argv = sandbox_exec.arguments(SandboxPolicy(rules, work_dir, meter_port, 7090, listens), taken_ports)
    assert (argv[:2], argv[-1]) == (["/usr/bin/sandbox-exec", "-p"], "--")
    text = argv[2]
    for definition in argv[3:-1]:
        name, _, path = definition.removeprefix("-D").partition("=")
        text = text.replace(f'(param "{name}")', path.replace(str(checkout), "CHECKOUT"))
    return text.splitlines(), argv[2]


def test_the_mac_profile_opens_only_what_the_policy_names():
    lines, sent = mac_profile(50000, [50000, 5432], listens=True)
    assert lines[:2] == ["(version 1)", "(deny default)"]
    assert sent.isascii() and sent.count("(") == sent.count(")") and "Users" not in sent
    assert lines[lines.index("(deny file-read* file-write* (subpath CHECKOUT))") + 1 :] == [
        "(allow file-read* (subpath CHECKOUT/hart))",
        "(allow file-read* file-write* (subpath CHECKOUT/work/c1))",
        "(allow network-bind (local unix-socket (subpath CHECKOUT/work/c1)))",
        "(allow network-outbound (remote unix-socket (subpath CHECKOUT/work/c1)))",
        "(allow file-read* (literal CHECKOUT))",
        "(allow file-read* (literal CHECKOUT/work))",
        '(allow network-bind network-inbound (local ip "localhost:*"))',
        '(allow network-outbound (remote ip "localhost:*"))',
        '(deny network-outbound (remote ip "localhost:5432"))',
        '(deny network-outbound (remote ip "localhost:7090"))',
    ]


def test_on_a_mac_an_agent_reaches_only_the_meter_and_opens_no_port():
    assert [line for line in mac_profile(50000)[0] if " ip " in line] == [
        '(allow network-outbound (remote ip "localhost:50000"))'
    ]


def test_on_a_mac_an_agent_gets_tools_that_work_in_the_sandbox(home, tmp_path, monkeypatch):
    program(tmp_path / "Developer/usr/bin/python3", "#!/bin/sh\necho not the shim")
    monkeypatch.setattr(macos, "is_mac", lambda: True)
    monkeypatch.setattr(macos, "developer_tools", lambda: str(tmp_path / "Developer/usr/bin"))
    script = """python3; cat ../pytest.ini && echo readable; command -v mktemp
        for made in "$(mktemp)" "$(mktemp -t a.XXX)" "$(mktemp -d -t a)" "$(mktemp ./a.XXXX)"; do
            test -d "$made" && echo folder; dirname "$made"
        done"""
    cell = AgentCell(home)
    cell.run("mine", ("sh", "-c", script), {"PATH": "/usr/bin:/bin"})
    own, tmp = str(cell.state_dir / "bin/mktemp"), str(cell.state_dir / "tmp")
    assert cell.log.splitlines() == ["not the shim", "readable", own, tmp, tmp, "folder", tmp, "."]


def test_the_mac_profile_for_graded_code_has_no_network():
    assert " ip " not in mac_profile(None)[1]


def test_a_macs_listening_ports():
    output = """Active Internet connections (including servers)
Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
tcp4       0      0  192.168.1.20.52011     192.0.2.7.443          ESTABLISHED
tcp4       0      0  127.0.0.1.7090         *.*                    LISTEN
tcp6       0      0  ::1.5432               *.*                    LISTEN
tcp46      0      0  *.5000                 *.*                    LISTEN
COMMAND   PID USER   FD   TYPE             DEVICE SIZE/OFF NODE NAME
ollama    812 me      3u  IPv4 0x6f1c2b7a9d3e4f51      0t0  TCP 127.0.0.1:11434 (LISTEN)
node      977 me     23u  IPv6 0x1b7a9d3e4f516f1c      0t0  TCP [::1]:5173 (LISTEN)
"""
    assert sandbox_exec.parse_listeners(output) == {7090, 5432, 5000, 11434, 5173}
