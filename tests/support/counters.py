"""Stand-in energy counters of known power."""

import subprocess
from pathlib import Path


def build_counters(folder):
    """One library with the functions of the SMC, IOReport and NVML, under the name of the last."""
    path, source = folder / "libnvidia-ml.so.1", Path(__file__).with_suffix(".c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, source, "-lm"], check=True)
    return path
