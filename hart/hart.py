#!/usr/bin/env python3
"""Starts hart from any folder, with nothing installed."""

import importlib.util
import sys
from pathlib import Path


def _load_package(name: str) -> None:
    """By path, not through `sys.path`: a sandbox may forbid listing the folder that holds the packages."""
    spec = importlib.util.spec_from_file_location(
        name, Path(__file__).resolve().parents[1] / name / "__init__.py"
    )
    assert spec and spec.loader
    sys.modules[name] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


if __name__ == "__main__":
    _load_package("benchtest")
    _load_package("hart")
    from hart.cli import main

    raise SystemExit(main())
