"""One file for each server that benchtest knows how to start and recognise."""
