"""The wire protocols. Inside benchtest every request and reply has the form of chat completions."""
