"""Defines UserError, which is shown with no traceback, and words system errors for users."""

import os


class UserError(Exception):
    """Reports bad input or usage. The message is one line that names the cause."""


def cause_of(error: OSError) -> str:
    """Returns the system's words for an error, without the address that asyncio adds to them."""
    # os.strerror() does not know Windows' socket error codes, so those errors keep their own text.
    is_known = error.errno and error.errno > 0 and not getattr(error, "winerror", None)
    return str(os.strerror(error.errno or 0) if is_known else error.strerror).lower().rstrip(".")
