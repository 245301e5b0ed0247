"""Turns a plan into cells and runs them, one server at a time."""
