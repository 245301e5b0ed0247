#!/usr/bin/env python3
"""Lists the downloaded models: the same as `benchtest models`."""

import sys

from benchtest.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["models", *sys.argv[1:]]))
