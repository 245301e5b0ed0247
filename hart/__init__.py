"""A small coding agent for local models. Of benchtest it imports only `benchtest.chat`."""
