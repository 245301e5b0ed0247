import os
import sys

import pytest


@pytest.fixture
def broken_sandbox(tmp_path, monkeypatch):
    """A bwrap that fails as it does where user namespaces are forbidden."""
    if sys.platform != "linux":
        pytest.skip("sandbox-exec is not looked up on PATH")
    (tmp_path / "broken").mkdir()
    program = tmp_path / "broken/bwrap"
    program.write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2\nexit 1\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}{os.pathsep}{os.environ['PATH']}")
