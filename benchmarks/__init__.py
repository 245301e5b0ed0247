"""Measures benchtest itself. `make bench` runs these; docs/performance.md holds the figures."""
