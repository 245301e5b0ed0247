"""The wire client and stream parser. It imports nothing else of benchtest, so that hart can use it."""
