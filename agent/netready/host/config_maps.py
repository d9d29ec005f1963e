"""The profiles that labelled ConfigMaps hold, as the API server gave them."""

from typing import Literal

from msgspec import Struct

# How the source of such a profile starts.
SOURCE = "ConfigMap "


class ProfileFile(Struct, frozen=True):
    source: str
    # None if it is over a limit, which `error` then states.
    text: str | None
    error: str = ""
    # For a file with no `text`: its lines that may switch other probes off.
    about_others: str = ""


class LabelledProfiles(Struct, frozen=True):
    # "unread" until the first list. "partial" if some may be missing, and waiting would not change that.
    state: Literal["unread", "partial", "whole"] = "whole"
    files: tuple[ProfileFile, ...] = ()
    # What is wrong with the list, or with a ConfigMap as a whole.
    errors: tuple[str, ...] = ()
