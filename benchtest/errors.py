"""Errors that are shown to the user as they are. Each message names the cause and the fix."""


class InputError(Exception):
    """The user's input cannot be used: exit status 2, or HTTP 400."""


class NotFoundError(InputError):
    """A run, cell or file that the user named does not exist: HTTP 404."""


class BusyError(InputError):
    """Something else holds the data folder or the server: HTTP 409."""
