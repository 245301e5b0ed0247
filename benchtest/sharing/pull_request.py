"""Opens the pull request for a shared folder through GitHub's `gh`, from a clone of its own."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from benchtest.errors import InputError
from benchtest.home import Home, checkout
from benchtest.machine.child import output_of
from benchtest.sharing.manifest import COMMUNITY
from benchtest.sharing.validate import check_dataset, is_shareable_id, visible
from benchtest.text import listed

_REPOSITORY = r"\w[\w-]*/\w[\w.-]*?"
_STEP_TIMEOUT_S = 300


def default_repository() -> str | None:
    """Where this checkout came from, if `gh` can open a pull request there."""
    if not (shutil.which("gh") and (folder := checkout())):
        return None
    urls = (
        output_of(["git", "-C", str(folder), "remote", "get-url", name]) for name in ("upstream", "origin")
    )
    found = (re.search(rf"github\.com[:/]({_REPOSITORY})(\.git)?/?$", url or "") for url in urls)
    return next((match[1] for match in found if match), None)


def require_repository(named: str | None) -> str:
    if not shutil.which("gh"):
        raise InputError("A pull request needs GitHub's gh. Run `brew install gh`, and then `gh auth login`.")
    if not re.fullmatch(_REPOSITORY, repository := named or default_repository() or ""):
        raise InputError("Name benchtest's repository on GitHub, as in --pull-request OWNER/benchtest.")
    return repository


def open_pull_request(home: Home, folder: Path, repository: str) -> str:
    """Gives its address. The commit holds the GitHub name, and not git's own name or e-mail address."""
    if problems := check_dataset(folder).problems:
        raise InputError(f"{folder} does not validate ({problems[0]}). Share the runs again.")
    home.work.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.work) as work:
        login = _step(work, "gh", "api", "user", "--jq", ".login")
        _step(work, "gh", "repo", "fork", repository, "--clone", "--", "clone")
        clone, title = Path(work, "clone"), f"Add results for {folder.name}"
        branch = f"results-{folder.name}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}"
        _step(clone, "git", "fetch", "upstream", "HEAD")
        _step(clone, "git", "switch", "--create", branch, "FETCH_HEAD")
        target = clone / COMMUNITY / folder.name
        published = (file.name for file in target.glob("*.json") if is_shareable_id(file.stem))
        if lost := sorted(name for name in published if not (folder / name).exists()):
            raise InputError(
                f"{repository} has runs in {COMMUNITY}/{folder.name} that this would remove: {listed(lost)}. "
                f"Put the published folder in place of {folder} and share again, or share under another "
                "--user. To withdraw them, open the pull request by hand."
            )
        shutil.rmtree(target, ignore_errors=True)
        target.mkdir(parents=True)
        for file in visible(folder):
            shutil.copy(file, target)
        _step(clone, "git", "add", "--all", COMMUNITY)
        who = {"NAME": login, "EMAIL": f"{login}@users.noreply.github.com"}
        identity = {
            f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in who.items()
        }
        _step(clone, "git", "commit", "--no-gpg-sign", "--message", title, **identity)
        _step(clone, "git", "-c", "credential.helper=!gh auth git-credential", "push", "origin", branch)
        about = ("--title", title, "--body", "Written by `benchtest share`.")
        return _step(clone, "gh", "pr", "create", "--repo", repository, "--head", f"{login}:{branch}", *about)


def _step(folder: str | Path, *argv: str, **variables: str) -> str:
    try:
        return subprocess.run(
            argv,
            cwd=folder,
            env={**os.environ, "GIT_TERMINAL_PROMPT": "0", **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_STEP_TIMEOUT_S,
            check=True,
        ).stdout.strip()
    except subprocess.CalledProcessError as error:
        why = (error.stderr or error.stdout).strip()[-400:]
    except (OSError, subprocess.TimeoutExpired) as error:
        why = str(error)
    raise InputError(
        f"`{' '.join(argv[:3])}` failed: {why}\n"
        "The folder is kept. Check `gh auth status`, or open the pull request by hand."
    )
