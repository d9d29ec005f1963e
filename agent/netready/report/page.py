"""Loads the status page, whose script draws the report in the browser."""

import base64
import hashlib
import re
from functools import cache
from pathlib import Path


@cache
def page_and_policy() -> tuple[str, str]:
    """Returns the page, and a Content-Security-Policy that allows only the page's own script and style."""
    page = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    sources = []
    for tag in ("script", "style"):
        (body,) = re.findall(f"<{tag}>(.*?)</{tag}>", page, re.DOTALL)
        sources.append(
            f"{tag}-src 'sha256-{base64.b64encode(hashlib.sha256(body.encode()).digest()).decode()}'"
        )
    return page, "; ".join(["default-src 'none'", "connect-src 'self'", "img-src data:", *sources])
