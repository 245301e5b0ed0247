"""Finds downloaded models and says whether they fit in memory."""
