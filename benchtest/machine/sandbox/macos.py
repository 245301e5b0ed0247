"""What Apple's own tools need to work inside the sandbox, where their per-user temporary folder is closed."""

import functools
import sys
from pathlib import Path

from benchtest.machine.child import output_of

# Apple's ignores TMPDIR unless it is given a template, and before macOS 14 it has no -p.
_MKTEMP = """#!/bin/sh
case " $* " in *" -t "* | *" -dt "*) ;; *XXX*) exec /usr/bin/mktemp "$@" ;; esac
case " $* " in *" -d"*) set -- -d ;; *) set -- ;; esac
exec /usr/bin/mktemp "$@" "$TMPDIR/tmp.XXXXXXXXXX"
"""


def is_mac() -> bool:
    return sys.platform == "darwin"


@functools.cache
def developer_tools() -> str | None:
    """The real git and python3. Those in /usr/bin are shims that need the closed folder, and take seconds."""
    folder = (output_of(["/usr/bin/xcode-select", "-p"]) or "").strip() if is_mac() else ""
    return f"{folder}/usr/bin" if folder.startswith("/") else None


def prepare(tools_dir: Path, workspace: Path) -> tuple[Path, ...]:
    """`tools_dir` goes first on the agent's PATH. Gives the files that the agent must be able to read."""
    if not is_mac():
        return ()
    tools_dir.mkdir(parents=True, exist_ok=True)
    (tools_dir / "mktemp").write_text(_MKTEMP, "utf-8")
    (tools_dir / "mktemp").chmod(0o755)
    # pytest looks for its settings in every folder above, and crashes on a hidden file. This ends the search.
    (stop := workspace.parent / "pytest.ini").touch()
    return (stop,)
