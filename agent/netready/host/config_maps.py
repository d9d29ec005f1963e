"""The profiles that labelled ConfigMaps hold, as the API server gave them."""

from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct

# A profile from a labelled ConfigMap is known by this prefix of its source.
SOURCE = "ConfigMap "
MAX_FILES = 8
MAX_BYTES = 64 * 1024
TOO_LARGE = f"over the limit of {MAX_BYTES // 1024} KiB for a labelled ConfigMap's profiles"


class ProfileFile(Struct, frozen=True):
    source: str
    # The text is None if the file is over a limit, which `error` then states.
    text: str | None
    error: str = ""
    # This is the hash() of the text, so that an edit shows even in a file that is over a limit.
    digest: int = 0


class LabelledProfiles(Struct, frozen=True):
    # The state is "unread" until the ConfigMaps are first listed. It is "partial" if some may be missing
    # and waiting would not bring them.
    state: Literal["unread", "partial", "whole"] = "whole"
    files: tuple[ProfileFile, ...] = ()
    # These errors concern the listing or a whole ConfigMap. A single file's error is in its ProfileFile.
    errors: tuple[str, ...] = ()


def is_profile_name(name: str) -> bool:
    # A mounted ConfigMap's own entries, and editors' swap files, start with a dot.
    return name.lower().endswith((".yaml", ".yml")) and not name.startswith(".")


def files_of(name: str, data: Mapping[str, str]) -> Iterator[ProfileFile]:
    keys, room = sorted(filter(is_profile_name, data)), MAX_BYTES
    for index, key in enumerate(keys[: MAX_FILES + 1]):
        size, error = len(data[key].encode(errors="surrogatepass")), ""
        if index == MAX_FILES:
            error = f"over the limit of {MAX_FILES} profiles in a ConfigMap, as are any after it"
        elif size > room:
            error = TOO_LARGE
        else:
            room -= size
        yield ProfileFile(f"{SOURCE}{name}/{key}", None if error else data[key], error, hash(data[key]))
