"""Scores for what a model delivered."""
