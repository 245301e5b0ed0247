"""The markdown task: an editor with a compiler written from scratch."""
