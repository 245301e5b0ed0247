"""The smallest build task, for a first run."""
