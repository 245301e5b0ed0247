#!/usr/bin/env python3
"""Opens the dashboard: the same as `benchtest serve`."""

import sys

from benchtest.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["serve", *sys.argv[1:]]))
