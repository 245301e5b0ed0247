"""A chat page that makes an endpoint a tool-calling agent, checked against a scripted endpoint."""
