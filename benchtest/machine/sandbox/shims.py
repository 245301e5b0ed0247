"""Finding the real program behind a version manager's shim, which needs the home that a sandbox hides."""

import os
import shutil
from pathlib import Path

from benchtest.machine.child import output_of
from benchtest.machine.sandbox import macos
from benchtest.machine.sandbox.policy import real
from benchtest.machine.sandbox.process import SYSTEM_PATH

# Each answers `MANAGER which NAME`. nvm and fnm have no shims: they put the real folder on PATH.
MANAGERS = ("pyenv", "asdf", "mise", "volta", "nodenv", "rbenv")
# What agents and models run most. Without rg, opencode tries to download it.
TOOLS = ("node", "python3", "rg")
HEAD_BYTES = 1024


def which(command: str, users_path: str) -> Path | None:
    """A shim whose manager has no such program is passed over."""
    for folder in [""] if os.sep in command else _folders(users_path):
        if found := shutil.which(os.path.expanduser(command), path=folder):  # noqa: PTH111 (keeps "./")
            path = Path(found).absolute()
            if resolved := _behind_shim(path) if _holds_shims(path.parent) else path:
                return real(resolved.parent) / resolved.name
    return None


def _folders(search_path: str) -> list[str]:
    folders = [folder for folder in search_path.split(os.pathsep) if folder.startswith("/")]
    if "/usr/bin" in folders and (tools := macos.developer_tools()):
        folders.insert(folders.index("/usr/bin"), tools)
    return folders


def _holds_shims(folder: Path) -> bool:
    return folder.name == "shims" or real(folder / "node").name == "volta-shim"


def _behind_shim(shim: Path) -> Path | None:
    target = real(shim)
    head = head_of(shim)
    clues = f"{target.name} {head if head.startswith('#!') else ''}"
    name = next((name for name in MANAGERS if name in clues), None)
    if name is None:
        return shim
    root = shim.parent.parent
    places = (target.parent, root / "bin", root / "libexec", os.environ.get("PATH", ""))
    manager = shutil.which(name, path=os.pathsep.join(map(str, places)))
    answer = output_of([manager, "which", shim.name]) if manager else None
    paths = [Path(line) for line in (answer or "").splitlines() if line.startswith("/")]
    return next((path for path in paths if os.access(path, os.X_OK)), None)


def beside_managed(found: Path, command: str, users_path: str) -> str:
    """A manager runs a package with the Node or Python that it was installed into."""
    on_path = shutil.which(command, path=users_path)
    is_managed = on_path and _holds_shims(Path(on_path).parent)
    return f"{found.parent}{os.pathsep}{users_path}" if is_managed else users_path


def without_shims(users_path: str) -> str:
    folders: list[Path] = []
    for folder in map(Path, _folders(f"{users_path}{os.pathsep}{SYSTEM_PATH}")):
        if _holds_shims(folder):
            folders += [real(tool.parent) for name in TOOLS if (tool := which(name, str(folder)))]
        else:
            folders.append(real(folder))
    return os.pathsep.join(dict.fromkeys(map(str, folders)))


def head_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return os.fsdecode(file.read(HEAD_BYTES))
    except OSError:
        return ""
