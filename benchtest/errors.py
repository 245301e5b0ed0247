"""Errors that are shown to the user as they are. Each message names the cause and the fix."""


class InputError(Exception):
    """The user's input cannot be used: exit status 2, or HTTP 400."""


class NotFoundError(InputError):
    """A run, cell or file that the user named does not exist: HTTP 404."""


class BusyError(InputError):
    """Something else holds the data folder or the server: HTTP 409."""


class NeedsKeyError(InputError):
    """An endpoint cannot be used until the user gives its key."""

    def __init__(self, url: str, message: str) -> None:
        super().__init__(message)
        self.url = url


class StoppedError(InputError):
    """Stop or Ctrl-C ended it, so nothing was kept."""

    def __init__(self, message: str = "It was stopped before it began, so nothing has run.") -> None:
        super().__init__(message)
