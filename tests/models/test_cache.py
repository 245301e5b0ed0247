import json

import pytest

from benchtest.models import cache
from benchtest.models.discover import CACHE_NAME
from tests.support.weights import MiB, write_gguf, write_model


@pytest.fixture
def reads(monkeypatch):
    """The paths whose contents were really read."""
    paths = []
    for name in ("read_gguf", "read_folder"):
        reader = getattr(cache, name)
        monkeypatch.setattr(cache, name, lambda path, reader=reader: paths.append(path) or reader(path))
    return paths


def test_a_second_scan_reads_only_what_changed(tmp_path, scan, reads):
    gguf, folder = write_gguf(tmp_path / "a.gguf"), write_model(tmp_path / "b")
    write_gguf(tmp_path / "mmproj.gguf", "clip")
    cold = scan()
    reads.clear()
    assert scan() == cold and reads == []
    write_gguf(gguf, size=2 * MiB)
    assert scan()["a.gguf"].size_bytes == 2 * MiB and reads == [gguf]
    with (folder / "model.safetensors").open("r+b") as file:
        file.seek(MiB - 1), file.write(b"\1")
    assert scan()["b"].fingerprint != cold["b"].fingerprint


def test_a_deleted_model_leaves_the_cache(home, tmp_path, scan):
    gguf = write_gguf(tmp_path / "a.gguf")
    scan(), gguf.unlink(), scan()
    assert json.loads((home.work / CACHE_NAME).read_text()) == {}


def test_a_damaged_or_unwritable_cache_changes_nothing(home, tmp_path, scan):
    write_gguf(tmp_path / "a.gguf")
    expected, path = scan(), home.work / CACHE_NAME
    for text in (json.dumps(dict.fromkeys(json.loads(path.read_text()), 5)), "[]", '{"cut'):
        path.write_text(text)
        assert scan() == expected
    path.unlink(), home.work.rmdir()
    home.work.write_text("in the way, even for root")
    assert scan() == expected
