"""Readers of suite files: our own format and three other tools'."""
