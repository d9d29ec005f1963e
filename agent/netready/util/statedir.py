"""Saves files in --state-dir, which outlives a restart of the container. The agent also works without it."""

import logging
from pathlib import Path

log = logging.getLogger(__name__)


def save(path: Path | None, data: bytes) -> None:
    if path is None:
        return
    try:
        draft = path.with_suffix(".tmp")
        draft.write_bytes(data)
        draft.replace(path)
    except OSError as error:
        log.warning("cannot write %s: %s", path, error.strerror)
