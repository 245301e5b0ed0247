"""The codereview task: find the defects planted in a module."""
