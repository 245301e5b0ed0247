"""Question suites: the built-in ones, users' files, and the task that asks and grades them."""
