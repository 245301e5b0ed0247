#!/usr/bin/env python3
"""Scores an artifact: the same as `benchtest check`."""

import sys

from benchtest.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["check", *sys.argv[1:]]))
