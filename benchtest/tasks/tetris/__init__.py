"""A playable game, checked with real key events."""
