"""The one error that is shown to a user as it is, with no traceback."""

import os


class UserError(Exception):
    """Bad input or usage. The message is one line that names the cause."""


def cause_of(error: OSError) -> str:
    """Returns the system's words for an error, without the address that asyncio adds to them."""
    # os.strerror() knows none of the numbers of Windows' sockets.
    is_known = error.errno and error.errno > 0 and not getattr(error, "winerror", None)
    return str(os.strerror(error.errno or 0) if is_known else error.strerror).lower().rstrip(".")
