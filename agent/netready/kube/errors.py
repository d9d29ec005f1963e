"""What can go wrong with a request, and the one schedule by which anything is tried again."""

import asyncio
import random
from collections.abc import Awaitable, Callable

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type

MOST_BACKOFF = 20.0
_FIRST_BACKOFF = 0.25


class ApiError(Exception):
    """A request failed. `status` is 0 if no answer came, in which case it may still have taken effect."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        # A webhook chooses its own status code, so only the API server's fixed wording marks a denial.
        self.is_admission_denial = " denied the request" in message or " denied request" in message

    @property
    def may_have_applied(self) -> bool:
        """Whether the write may take effect all the same, which it can for up to a minute."""
        return self.status == 0 or self.status >= 500


class WatchSilent(ApiError):
    """Nothing has changed and the server sends no bookmarks, or something between has hung. A list tells."""

    def __init__(self) -> None:
        super().__init__(0, "the watch has been silent")


def backoff(attempt: int) -> float:
    """Spread widely, so that agents that lost the API server together do not come back together."""
    return min(MOST_BACKOFF, _FIRST_BACKOFF * 2.0 ** min(attempt, 10)) * random.uniform(0.25, 1)


def retrying(
    on_error: Callable[[ApiError], None], sleep: Callable[[float], Awaitable[None]] = asyncio.sleep
) -> AsyncRetrying:
    """Tries for ever. Retry a function that decides afresh, so that no old request is sent again."""

    def report(state: RetryCallState) -> None:
        error = state.outcome.exception() if state.outcome else None
        if isinstance(error, ApiError):
            on_error(error)

    return AsyncRetrying(
        retry=retry_if_exception_type(ApiError),
        wait=lambda state: backoff(state.attempt_number),
        before_sleep=report,
        sleep=sleep,
    )
