"""Where things are: the data folder, which is the only place benchtest writes, and the bundled files."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path

PACKAGE_DIR = Path(__file__).resolve().parent


def checkout() -> Path | None:
    """The checkout that benchtest runs from, or None when it is installed."""
    return None if (PACKAGE_DIR / "bundled").is_dir() else PACKAGE_DIR.parent


def bundled(name: str) -> Path:
    """A top-level file or folder of the checkout that the wheel carries too."""
    return (checkout() or PACKAGE_DIR / "bundled") / name


@dataclass(frozen=True)
class Home:
    """The data folder. Its subfolders are made by whoever first writes to them."""

    root: Path

    @staticmethod
    def locate() -> Home:
        if named := os.environ.get("BENCHTEST_HOME"):
            return Home(Path(named).expanduser().resolve())
        if folder := checkout():
            return Home(folder)
        if sys.platform == "darwin":
            return Home(Path.home() / "Library/Application Support/benchtest")
        return Home(Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "benchtest")

    @property
    def config(self) -> Path:
        return self.root / "config.json"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def outputs(self) -> Path:
        return self.root / "outputs"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def work(self) -> Path:
        return self.root / "work"

    @property
    def harness_configs(self) -> Path:
        return self.root / "harness-configs"

    @property
    def tasks(self) -> Path:
        return self.root / "tasks"

    @property
    def suites(self) -> Path:
        return self.root / "suites"

    @property
    def starter(self) -> Path:
        """Holds `venv/` and `models/`, as `benchtest starter` installs them."""
        return self.root / "starter"

    def cell_dir(self, run_id: str, cell_id: str) -> Path:
        """Everything that one cell leaves behind: its artifact, files, screenshot and trace."""
        return self.outputs / run_id / cell_id

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()
