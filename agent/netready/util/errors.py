"""The one error that is shown to a user as it is, with no traceback."""


class UserError(Exception):
    """Bad input or usage. The message is one line that names the cause."""
