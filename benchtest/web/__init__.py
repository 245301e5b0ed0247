"""The dashboard's HTTP server. It parses and serves; the benchmark logic lives below it."""
