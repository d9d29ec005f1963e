"""A hint, and how the tools that give one are run."""

import json
import os
import shutil
import subprocess
from typing import Any, Literal

from msgspec import Struct

_SECONDS = 3


class Hint(Struct, frozen=True):
    kind: Literal["firewall", "tc", "ipsec"]
    message: str
    # The rule, filter or policy, in its tool's words.
    rule: str
    remedy: str


def output(tool: str, *arguments: str) -> str | None:
    """None if the tool is not installed, fails or takes too long."""
    path = shutil.which(tool, path=f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin")
    if not path:
        return None
    try:
        done = subprocess.run(
            [path, *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace")


def json_output(tool: str, *arguments: str) -> Any:
    try:
        return json.loads(output(tool, "-j", *arguments) or "null")
    except ValueError:
        return None
