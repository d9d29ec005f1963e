"""Writes the archive within its limits of size and time, and records what is missing from it."""

import asyncio
import io
import json
import tarfile
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from netready.commands.shared.local_agent import NOT_AN_AGENT
from netready.kube.errors import ApiError
from netready.util.errors import UserError
from netready.util.secrets import strike
from netready.util.text import printable

T = TypeVar("T")

MOST_BYTES = 256 * 1024 * 1024


class Archive:
    def __init__(self, tar: tarfile.TarFile, folder: str, seconds: float) -> None:
        self.sizes: dict[str, int] = {}
        # These map the path of a file to the reason why it is missing, or why it was cut short.
        self.missing: dict[str, str] = {}
        self.shortened: dict[str, str] = {}
        self._tar = tar
        self._folder = folder
        self._deadline = asyncio.get_running_loop().time() + seconds

    async def attempt(self, path: str, read: Callable[[], Awaitable[T]], share: float = 1) -> T | None:
        """Returns the result of `read`.

        If the read fails or uses more than `share` of the time left, this notes `path` as missing and returns
        None.
        """
        left = self._deadline - asyncio.get_running_loop().time()
        try:
            if left <= 0:
                raise TimeoutError
            async with asyncio.timeout(left * share):
                return await read()
        except TimeoutError:
            self.miss(path, "time ran out; give a longer --timeout")
        except (ApiError, UserError) as error:
            self.miss(path, str(error))
        except NOT_AN_AGENT as error:
            # The read got a malformed answer or hit a bug of ours. The rest of the bundle is still of use.
            self.miss(path, f"netready failed with {type(error).__name__} while it read this")
        return None

    async def require(self, read: Callable[[], Awaitable[T]]) -> T:
        """Returns the result of `read`, and ends the command if the read fails or runs out of time."""
        if (answer := await self.attempt("", read)) is None:
            raise UserError(self.missing[""])
        return answer

    async def collect(self, path: str, read: Callable[[], Awaitable[Any]]) -> None:
        """Adds the result of `read` to the archive as `path`, unless the read fails or returns nothing."""
        if content := await self.attempt(path, read):
            self.add(path, content)

    def miss(self, path: str, why: str) -> None:
        self.missing[path] = printable(strike(why))

    def add(self, path: str, content: Any, despite_limit: bool = False) -> None:
        """Writes a string as it is, and anything else as JSON. The caller must have scrubbed the content."""
        data = (content if isinstance(content, str) else json.dumps(content, indent=1) + "\n").encode()
        if sum(self.sizes.values()) + len(data) > MOST_BYTES and not despite_limit:
            self.miss(path, f"the bundle has reached its limit of {MOST_BYTES // 2**20} MiB")
            return
        entry = tarfile.TarInfo(f"{self._folder}/{path}")
        entry.size, entry.mtime = len(data), int(time.time())
        self._tar.addfile(entry, io.BytesIO(data))
        self.sizes[path] = len(data)
