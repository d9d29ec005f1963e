"""What a user shows the API server."""

import time
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Grant:
    token: str = field(default="", repr=False)
    # A certificate and its key, in PEM.
    client: bytes = field(default=b"", repr=False)
    expires_at: float | None = None

    @property
    def expired(self) -> bool:
        return self.expires_at is not None and time.time() > self.expires_at
