"""Repository tasks: a tree of files, a request and a test command. docs/repositories.md describes them."""
