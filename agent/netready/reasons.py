"""What each reason code means and what to do about it, for where only the code is at hand."""

from functools import cache
from pathlib import Path

from netready import yamlfile

_OTHERWISE = "The agent's own report has the evidence and the remedy: run `netready status` in its pod."


@cache
def table() -> dict[str, dict[str, tuple[str, str]]]:
    """By heading, then by reason: its meaning and its cure."""
    path = Path(__file__).with_suffix(".yaml")
    return yamlfile.load_shipped(path, dict[str, dict[str, tuple[str, str]]])


def cure(reason: str) -> str:
    return next((section[reason][1] for section in table().values() if reason in section), _OTHERWISE)
