"""Holds the text of the profiles that vendors deliver in ConfigMaps labelled netready/profile=true."""

from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct

# A profile's source is the path of its file, or else this prefix followed by "CONFIGMAP/KEY".
SOURCE = "ConfigMap "
MAX_FILES = 8
MAX_BYTES = 64 * 1024
TOO_LARGE = f"over the limit of {MAX_BYTES // 1024} KiB for a labelled ConfigMap's profiles"


class ProfileFile(Struct, frozen=True):
    source: str
    # The text is None if the file is over a limit, which `error` then states.
    text: str | None
    error: str = ""
    # `digest` is the hash() of the file's text. It shows an edit even if the text was too large to keep.
    digest: int = 0


class LabelledProfiles(Struct, frozen=True):
    # The state is "unread" until the labelled ConfigMaps are first listed. It is "partial" if some of them
    # may be missing from `files`, and waiting would not bring them.
    state: Literal["unread", "partial", "whole"] = "whole"
    files: tuple[ProfileFile, ...] = ()
    # `errors` is about listing the ConfigMaps, or about a whole ConfigMap. A single file's error is in its
    # ProfileFile.
    errors: tuple[str, ...] = ()


def is_profile_name(name: str) -> bool:
    # Names that start with a dot are skipped, because a mounted ConfigMap's ..data entries and editors' swap
    # files have them.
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
