"""`make demo` from an empty data folder: it really installs mlx-lm and downloads the model."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.system import ROOT, free_port

pytestmark = pytest.mark.real


@pytest.mark.timeout(900)
def test_make_demo_gives_real_numbers_and_writes_only_in_the_data_folder(home):
    home.config.write_text(json.dumps({"frameworks": {"mlxlm": {"port": free_port()}}}))
    done = subprocess.run(
        ["make", "demo", f"PYTHON={sys.executable}", "ARGS="], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    (path,) = home.runs.glob("*.json")
    (cell,) = json.loads(path.read_text())["cells"]
    assert cell["status"] == "done" and cell["model"].endswith("@starter")
    assert cell["tgs"] > 0 and cell["pp"] > 0
    assert cell["peak_memory_bytes"] > cell["recipe"]["weights_bytes"]
    assert list(Path.home().iterdir()) == []
