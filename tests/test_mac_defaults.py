"""What a stock Mac lacks, taken away here too."""

import resource
import ssl
import subprocess
import sys

import pytest

from benchtest.chat import http
from tests.support.system import ROOT


def test_a_python_with_no_root_certificates_uses_the_systems(tmp_path, monkeypatch):
    bundle = ssl.get_default_verify_paths().cafile or pytest.skip("needs a file of certificates")
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setattr(http, "MAC_CERTIFICATES", tmp_path / "cert.pem")
    assert not http.tls_context().get_ca_certs()
    http.MAC_CERTIFICATES.symlink_to(bundle)
    context = http.tls_context()
    assert context.get_ca_certs() and context.check_hostname and context.verify_mode == ssl.CERT_REQUIRED


def test_a_limit_of_256_open_files_is_raised():
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    code = (
        f"from resource import *; setrlimit(RLIMIT_NOFILE, (256, {hard}))\n"
        "from benchtest.cli.main import main; main(['runs']); print(getrlimit(RLIMIT_NOFILE)[0])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).split()[-1] == b"1024"


def test_python_3_9_is_told_what_to_do_before_anything_else_loads():
    code = (
        "import runpy, sys; sys.version_info = (3, 9, 6)\n"
        "try: runpy.run_path('server.py', run_name='__main__')\n"
        "finally: print(*sorted(name for name in sys.modules if name.startswith('benchtest.')))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 2 and "needs Python 3.10" in done.stderr
    assert done.stdout.split() == ["benchtest.cli", "benchtest.cli.main", "benchtest.errors"]
