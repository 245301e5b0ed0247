import os
import platform
import struct
import sys

import pytest

from benchtest.frameworks.neighbours import adapter_of
from benchtest.machine import macos_calls, probes
from benchtest.machine.awake import keep_awake
from benchtest.machine.facts import Memory
from benchtest.machine.linux import Linux
from benchtest.machine.macos import MacOS
from benchtest.machine.system import Headroom, ProcessUsage
from tests.support.system import eventually, is_alive

GiB = 2**30
VM_STAT = """Mach Virtual Memory Statistics: (page size of 16384 bytes)
Pages free:                               65536.
Pages active:                            900000.
Pages inactive:                          800000.
Pages speculative:                         4000.
Pages wired down:                        190000.
Pages purgeable:                          32768.
"Translation faults":                 987654321.
File-backed pages:                       622592.
Anonymous pages:                        1000000.
Swapins:                                     12.
Swapouts:                                    64.
"""
MAC = {
    "vm_stat": VM_STAT,
    "hw.memsize": f"{48 * GiB}\n",
    "hw.optional.arm64": "1\n",
    "iogpu.wired_limit_mb": "0\n",
    "machdep.cpu.brand_string": "Apple M4 Pro\n",
}


def mac(outputs):
    """Answers each command by the name of its last word."""
    return MacOS(lambda *argv: outputs.get("metal" if "Metal" in argv[-1] else argv[-1].split("/")[-1], ""))


def test_a_mac_gives_its_true_version_and_what_it_could_free():
    compressed = {"vm_stat": f"{VM_STAT}Pages occupied by compressor:            72144.\n"}
    found = mac(MAC | compressed | {"-productVersion": "26.2\n"})
    assert (found.os_name(), found.memory().reclaimable_bytes) == ("macOS 26.2", 44 * GiB)
    assert mac(MAC).memory().reclaimable_bytes is None


def test_this_machine_is_described():
    machine, memory = probes.describe(), probes.memory()
    assert 0 < memory.available_bytes <= memory.total_bytes == machine.ram_bytes
    assert (machine.cores, machine.python) == (os.cpu_count(), platform.python_version())


def test_processor_time_is_in_seconds():
    system = probes.this_system()
    assert system.usage(os.getpid()).cpu_s == pytest.approx(sum(os.times()[:4]), rel=0.2, abs=0.2)
    assert system.busy_s() > 0


@pytest.mark.parametrize(
    ("extra", "limit", "guessed"),
    [
        ({"iogpu.wired_limit_mb": "40960\n", "metal": "1\n"}, 40 * GiB, False),
        ({"metal": f"objc[1]: a warning\n{37 * GiB}\n"}, 37 * GiB, False),
        ({"metal": "0\n"}, 36 * GiB, True),
        ({"hw.optional.arm64": ""}, None, False),
    ],
)
def test_a_macs_memory_and_metal_limit(extra, limit, guessed):
    assert mac(MAC | extra).memory() == Memory(48 * GiB, 11 * GiB, limit, guessed)


def test_a_macs_power_swap_and_processes():
    system = mac(
        MAC
        | {
            "batt": "Now drawing from 'Battery Power'\n -InternalBattery-0 (id=1)\t80%; discharging\n",
            "-g": "Currently in use:\n standby              1\n powermode            1\n",
            "pid=,command=": "    1 /sbin/launchd\n  512 /opt/homebrew/bin/ollama serve\n",
            "-sTCP:LISTEN": "512\n512\n",
        }
    )
    assert (system.chip(), system.power(), system.low_power()) == ("Apple M4 Pro", "battery", True)
    assert system.swapped_out_bytes() == 2**20
    assert system.command_lines()[512] == ("/opt/homebrew/bin/ollama", "serve")
    assert system.listener_pids(11434) == (512,)
    plugged_in = mac({"batt": "Now drawing from 'AC Power'\n", "-g": " lowpowermode         0\n"})
    assert (plugged_in.power(), plugged_in.low_power()) == ("ac", False)


def test_a_server_below_application_support_is_recognised():
    venv = "/Users/zoë/Library/Application Support/MTPLX/runtime-venv/bin"
    listing = f"  7 {venv}/python -m mtplx.server.openai\n  8 /opt/Python {venv}/mlx_lm.server --port 1\n"
    commands = mac({"pid=,command=": listing}).command_lines()
    assert commands[8] == ("/opt/Python", f"{venv}/mlx_lm.server", "--port", "1")
    assert [adapter_of(argv).name for argv in commands.values()] == ["MTPLX", "mlx-lm"]


def test_a_macs_rusage():
    data = bytearray(macos_calls.RUSAGE_V4_BYTES)
    for offset, value in {16: 24_000_000, 96: 48_000_000, 56: 1, 64: 132, 72: 1106, 240: 9999}.items():
        struct.pack_into("<Q", data, offset, value)
    assert macos_calls.parse_rusage(bytes(data), 125 / 3 / 1e9) == ProcessUsage(132, 1106, pytest.approx(3))


def test_failed_probes_are_unknown(tmp_path):
    for system in (mac({}), Linux(str(tmp_path))):
        assert system.memory() == Memory()
        assert system.chip() is system.power() is system.low_power() is system.swapped_out_bytes() is None
        assert system.listener_pids(80) == ()


@pytest.mark.skipif(sys.platform == "darwin", reason="a Mac has the library")
def test_a_missing_libsystem_is_unknown():
    system = MacOS()
    assert system.usage(1) is system.children(1) is system.thermal() is system.busy_s() is None


def linux(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return Linux(str(root))


def test_a_containers_limit_outranks_the_hosts_memory(tmp_path):
    host = {
        "proc/meminfo": "MemTotal:  67108864 kB\nMemFree: 1 kB\nMemAvailable:  33554432 kB",
        "sys/fs/cgroup/memory.max": "max",
        "sys/fs/cgroup/memory.current": 6 * GiB,
        "sys/fs/cgroup/memory.stat": f"anon 1\ninactive_file {2 * GiB}\nactive_file {GiB}",
    }
    assert linux(tmp_path, host).memory() == Memory(64 * GiB, 32 * GiB)
    assert linux(tmp_path, {"sys/fs/cgroup/memory.max": 8 * GiB}).memory() == Memory(8 * GiB, 5 * GiB)


@pytest.mark.parametrize(
    ("groups", "mount", "limit", "used", "prefix", "unlimited"),
    [
        ("0::/a/b\n", "", "memory.max", "memory.current", "", "max"),
        ("0::/a/b\n", "", "memory.high", "memory.current", "", "max"),
        (
            "5:cpu:/\n4:memory:/a/b\n0::/\n",
            "/memory",
            "memory.limit_in_bytes",
            "memory.usage_in_bytes",
            "total_",
            2**63 - 4096,
        ),
    ],
)
def test_a_cap_on_any_cgroup_above_a_process_holds(tmp_path, groups, mount, limit, used, prefix, unlimited):
    at = f"sys/fs/cgroup{mount}/a"
    files = {
        "proc/meminfo": "MemTotal:  67108864 kB\nMemAvailable:  33554432 kB",
        "proc/7/cgroup": groups,
        f"{at}/{limit}": 8 * GiB,
        f"{at}/{used}": 8 * GiB,
        f"{at}/memory.stat": f"{prefix}inactive_file {2 * GiB}\n{prefix}active_file {GiB}",
        f"{at}/b/{limit}": unlimited,
        f"{at}/b/{used}": GiB,
    }
    system = linux(tmp_path, files)
    assert (system.headroom(7), system.headroom(8)) == (
        Headroom(8 * GiB, 3 * GiB),
        Headroom(64 * GiB, 32 * GiB),
    )


def test_the_memory_of_separate_gpus_is_summed(tmp_path):
    files = {
        "proc/meminfo": "MemTotal: 1 kB\nMemAvailable: 1 kB",
        "usr/bin/nvidia-smi": "#!/bin/sh\nprintf '2048\\n[N/A]\\n1024\\n'",
        "sys/class/drm/card1/device/mem_info_vram_total": 16 * GiB,
        "sys/class/drm/card1/device/mem_info_vram_used": GiB,
        "sys/class/drm/renderD128/device/mem_info_vram_total": 16 * GiB,
    }
    system = linux(tmp_path, files)
    (tmp_path / "usr/bin/nvidia-smi").chmod(0o755)
    assert system.memory().gpu_available_bytes == 18 * GiB


def test_nvidia_cards_are_named(tmp_path):
    system = linux(tmp_path, {"usr/bin/nvidia-smi": "#!/bin/sh\nprintf 'RTX B\\nRTX A\\n'"})
    assert system.gpu() is None
    (tmp_path / "usr/bin/nvidia-smi").chmod(0o755)
    assert system.gpu() == "RTX A + RTX B"


@pytest.mark.parametrize(
    ("percent", "pressure", "expected"),
    [
        (50, 1, Headroom(16 * GiB, 8 * GiB, False, 3 * GiB)),
        (25, 2, Headroom(16 * GiB, 4 * GiB, False, 3 * GiB)),
        (0, 4, Headroom(16 * GiB, 0, True, 3 * GiB)),
        (0, 1, None),
    ],
)
def test_a_macs_pressure_and_swap(percent, pressure, expected):
    swap = struct.pack("<QQQII", 4 * GiB, GiB, 3 * GiB, 16384, 1)
    answers = [struct.pack("<Q", 16 * GiB), struct.pack("<I", percent), struct.pack("<I", pressure), swap]
    assert macos_calls.parse_headroom(*answers) == expected
    for failed in range(4):
        assert macos_calls.parse_headroom(*answers[:failed], b"", *answers[failed + 1 :]) is None


def test_a_mouses_battery_is_not_the_machines(tmp_path):
    at = "sys/class/power_supply/"
    mouse = {f"{at}hid/type": "Battery", f"{at}hid/scope": "Device", f"{at}hid/status": "Discharging"}
    assert linux(tmp_path, mouse).power() is None
    assert linux(tmp_path, {f"{at}BAT0/type": "Battery", f"{at}BAT0/status": "Full"}).power() == "ac"
    assert linux(tmp_path, {f"{at}BAT0/status": "Discharging"}).power() == "battery"


@pytest.mark.parametrize(("celsius", "level"), [(50, "nominal"), (86, "moderate"), (96, "heavy")])
def test_linux_thermal_zones(tmp_path, celsius, level):
    zone = {"temp": celsius * 1000}
    for index, (kind, trip) in enumerate({"active": 40000, "passive": 85000, "hot": 95000}.items()):
        zone |= {f"trip_point_{index}_type": kind, f"trip_point_{index}_temp": trip}
    files = {f"sys/class/thermal/thermal_zone0/{name}": text for name, text in zone.items()}
    assert linux(tmp_path, files).thermal() == level


def test_sleep_is_blocked_only_inside_the_block(tmp_path, monkeypatch):
    noted = tmp_path / "pid"
    for name in ("caffeinate", "systemd-inhibit"):
        (tmp_path / name).write_text(f"#!/bin/sh\necho $$ > '{noted}'\nexec /bin/sleep 60\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with keep_awake():
        pid = int(eventually(lambda: noted.exists() and noted.read_text()))
        assert is_alive(pid)
    assert not is_alive(pid)


def test_with_no_tool_the_work_goes_on_and_its_errors_pass_through(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(OSError, match="disk full"), keep_awake():
        raise OSError("disk full")
