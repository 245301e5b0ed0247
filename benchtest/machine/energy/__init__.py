"""Energy counters, and the child process that reads them."""
