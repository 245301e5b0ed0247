"""`python3 -m hart`."""

from hart.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
