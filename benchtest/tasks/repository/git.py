"""Trees of files, and the diffs between them, in a git store of benchtest's own.

No setting, hook or attribute of the user's, the project's or an agent's has any effect here.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import stat
import subprocess
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from benchtest.errors import InputError

PLAIN, EXECUTABLE, LINK, SUBMODULE = "100644", "100755", "120000", "160000"
TIMEOUT_S = 600
_VARIABLES = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LC_ALL": "C",
    # Fixed, so that what an agent sees of the history is the same in every cell.
    **{f"GIT_{who}_NAME": "benchtest" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "benchtest@localhost" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_DATE": "2001-01-01T00:00:00Z" for who in ("AUTHOR", "COMMITTER")},
}
_BYTE_FOR_BYTE = "* -text -ident -filter -working-tree-encoding !eol !diff\n"
_SHA256_DIGITS = 64


class GitError(InputError):
    pass


class File(NamedTuple):
    content: bytes
    """Of a link, its target."""
    mode: str = PLAIN


class Entry(NamedTuple):
    mode: str
    object_id: str


Files = Mapping[str, File]
Tree = Mapping[str, Entry]
"""By path. Where one path is a file and another makes it a folder, the later one holds."""


def git(*arguments: str | Path, cwd: Path, stdin: bytes = b"") -> bytes:
    """With no HOME, it reads none of the user's settings."""
    env = {**_VARIABLES, "PATH": os.environ.get("PATH", os.defpath)}
    try:
        done = subprocess.run(
            ["git", "-c", "core.quotePath=false", "-c", "core.fsmonitor=", "-c", "gc.auto=0", *arguments],
            cwd=cwd,
            env=env,
            input=stdin,
            capture_output=True,
            timeout=TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        raise GitError(f"git did not finish in {TIMEOUT_S} s in {cwd}.") from None
    if done.returncode:
        raise GitError(f"git says: {' '.join(done.stderr.decode(errors='replace').split())[-400:]}")
    return done.stdout


def require_git() -> None:
    if not shutil.which("git"):
        raise InputError("Repository tasks need git. Install it, and try again.")


def names_in(output: bytes) -> list[str]:
    """Of a listing made with -z."""
    return [os.fsdecode(name) for name in output.split(b"\0") if name]


def read_file(path: Path) -> File | None:
    """None for a folder, a pipe or a socket. A link is not followed."""
    mode = path.lstat().st_mode
    if stat.S_ISLNK(mode):
        return File(os.fsencode(path.readlink()), LINK)
    return File(path.read_bytes(), EXECUTABLE if mode & 0o100 else PLAIN) if stat.S_ISREG(mode) else None


def write_files(root: Path, files: Files) -> None:
    for name, file in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if file.mode == LINK:
            path.symlink_to(os.fsdecode(file.content))
        else:
            path.write_bytes(file.content)
            path.chmod(int(file.mode[-3:], 8))


class Store:
    def __init__(self, folder: Path, like_id: str = "") -> None:
        """`like_id` is any id of the repository whose objects it will take."""
        self._hash = "sha256" if len(like_id) == _SHA256_DIGITS else "sha1"
        folder.mkdir(parents=True)
        git("init", "-q", "--template=", f"--object-format={self._hash}", cwd=folder)
        self.folder = folder / ".git"
        write_files(self.folder, {"info/attributes": File(_BYTE_FOR_BYTE.encode())})

    def git(self, *arguments: str | Path, stdin: bytes = b"", work: Path | None = None) -> bytes:
        work = work or self.folder.parent
        return git("--git-dir", self.folder, "--work-tree", work, *arguments, cwd=work, stdin=stdin)

    def add(self, files: Files) -> Tree:
        """As loose objects, which saves a process for each."""
        tree = {}
        for name, file in files.items():
            data = b"blob %d\0%s" % (len(file.content), file.content)
            object_id = hashlib.new(self._hash, data).hexdigest()
            write_files(
                self.folder, {f"objects/{object_id[:2]}/{object_id[2:]}": File(zlib.compress(data, 1))}
            )
            tree[name] = Entry(file.mode, object_id)
        return tree

    def file(self, entry: Entry) -> File:
        return File(self.git("cat-file", "blob", entry.object_id), entry.mode)

    def read(self, tree_id: str) -> Tree:
        rows = (row.split(" ", 2) for row in names_in(self.git("ls-tree", "-r", "-z", tree_id)))
        return {rest.partition("\t")[2]: Entry(mode, rest.partition("\t")[0]) for mode, _, rest in rows}

    def write(self, tree: Tree) -> str:
        """Gives its id, and leaves it in the index."""
        (self.folder / "index").unlink(missing_ok=True)
        rows = "".join(f"{entry.mode} {entry.object_id}\t{name}\0" for name, entry in tree.items())
        self.git("update-index", "-z", "--index-info", stdin=os.fsencode(rows))
        return self.git("write-tree").decode().strip()

    def pack(self, tree_id: str) -> bytes:
        """That tree alone, with no history."""
        return self.git("pack-objects", "-q", "--revs", "--stdout", stdin=f"{tree_id}\n".encode())

    def unpack(self, pack: bytes, tree_id: str) -> Tree:
        self.git("index-pack", "--stdin", stdin=pack)
        return self.read(tree_id)

    def check_out(self, tree: Tree, root: Path) -> str:
        tree_id = self.write(tree)
        root.mkdir(parents=True)
        self.git("checkout-index", "--all", "--force", "--index", work=root)
        return tree_id

    def diff(self, before: Tree, after: Tree) -> bytes:
        return self.git("diff-tree", "-r", "-p", "--binary", self.write(before), self.write(after))

    def patched(self, tree: Tree, diff: bytes) -> Tree:
        if not diff.strip():
            return tree
        self.write(tree)
        self.git("apply", "--cached", "--whitespace=nowarn", stdin=diff)
        return self.read(self.git("write-tree").decode().strip())


def changed(before: Tree, after: Tree) -> list[str]:
    return sorted({name for name, _ in before.items() ^ after.items()})


def taking(tree: Tree, names: list[str], source: Tree) -> Tree:
    """`tree`, with these paths as they are in `source`, which may be absent."""
    dropped = set(names)
    kept = {name: entry for name, entry in tree.items() if name not in dropped}
    return kept | {name: source[name] for name in names if name in source}
