"""The built-in questions, made from a seed together with their answers."""
