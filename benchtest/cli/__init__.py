"""The command line. It parses and prints; the benchmark logic lives below it."""
