"""Probes of macOS and Linux, child processes and confinement."""
