"""The loopback proxy that times and records every model call."""
