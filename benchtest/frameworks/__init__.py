"""The model servers: one adapter each, and one launcher."""
