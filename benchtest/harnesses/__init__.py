"""The ways of putting a build task to a model: raw calls and coding agents."""
