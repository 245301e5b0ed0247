"""`share --pull-request`, with real git and a stand-in for gh."""

import os
import subprocess

import pytest

from benchtest.store.run_files import save_run
from tests.support.standard import standard_run, write_dataset

GH = """#!/bin/sh
echo "$@" >> "{folder}/asked"
case "$1" in
  api) echo someone ;;
  repo) git clone -q "{folder}/fork" "$6" && git -C "$6" remote add upstream "{folder}/upstream" ;;
  pr) [ -e "{folder}/refuse" ] && echo "HTTP 403" >&2 && exit 1
      echo https://github.com/team/benchtest/pull/7 ;;
esac
"""


def git(folder, *args):
    who = ("-c", "user.name=Team", "-c", "user.email=team@example.com")
    return subprocess.run(
        ["git", "-C", folder, *who, *args], capture_output=True, text=True, check=True
    ).stdout


@pytest.fixture
def offer(cli, home, tmp_path, monkeypatch):
    git(tmp_path, "init", "upstream")
    git(tmp_path / "upstream", "commit", "--allow-empty", "-m", "Old")
    git(tmp_path, "clone", "--bare", "upstream", "fork")
    git(tmp_path / "upstream", "commit", "--allow-empty", "-m", "Newer than the fork")
    (tmp_path / "gh").write_text(GH.format(folder=tmp_path))
    (tmp_path / "gh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("GIT_AUTHOR_EMAIL", "private@example.com")
    save_run(home, run := standard_run({"omlx": [70, 71]}))

    def offered(reply, repository="team/benchtest"):
        (tmp_path / "reply").write_text(reply)
        with (tmp_path / "reply").open() as stdin:
            return cli("share", run.id, "--user", "someone", f"--pull-request={repository}", stdin=stdin)

    return offered


def test_it_shows_the_folder_and_then_opens_the_pull_request(offer, tmp_path):
    done = offer("y\n")
    assert done.stderr.index("# Example Chip") < done.stderr.index("[y/N]")
    assert done.stdout == "Opened https://github.com/team/benchtest/pull/7\n"
    branch = git(tmp_path / "fork", "branch", "--list", "results-*").strip()
    log = git(tmp_path / "fork", "log", "--format=%ae %s", "--name-only", branch)
    assert log.startswith("someone@users.noreply.github.com Add results") and "Newer than the fork" in log
    assert "community-results/someone-example-chip-64gb/manifest.json" in log
    assert f"pr create --repo team/benchtest --head someone:{branch}" in (tmp_path / "asked").read_text()


@pytest.mark.parametrize("reply", ["", "n\n"])
def test_nothing_is_sent_without_a_yes(offer, tmp_path, reply):
    assert "Nothing has been sent" in offer(reply).stdout
    assert not (tmp_path / "asked").exists()


def test_a_failure_names_the_step_and_keeps_the_folder(offer, tmp_path, home):
    assert "OWNER/benchtest" in offer("y\n", "--web").stderr
    (tmp_path / "refuse").touch()
    done = offer("y\n")
    assert done.returncode == 2 and "`gh pr create` failed: HTTP 403" in done.stderr
    assert (home.root / "community-results/someone-example-chip-64gb/README.md").exists()


def test_it_removes_no_run_that_is_published_already(offer, tmp_path):
    upstream, earlier = tmp_path / "upstream", standard_run({"omlx": [60]}, "earlier")
    write_dataset(upstream / "community-results", "someone", [earlier], "someone-example-chip-64gb")
    git(upstream, "add", "--all")
    git(upstream, "commit", "-m", "Shared from another data folder")
    done = offer("y\n")
    assert done.returncode == 2 and "this would remove: earlier.json" in done.stderr
    assert not git(tmp_path / "fork", "branch", "--list", "results-*")
