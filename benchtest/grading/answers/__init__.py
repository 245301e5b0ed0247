"""Graders for the answers to questions."""
