"""Makes stand-ins for profiles that cannot be loaded, so that a broken file neither adds nor lifts a taint.

A stand-in makes Unknown the conditions that the profile would have judged. Its `warnOnly` lists the probes
that the profile may have switched off or replaced, and a failure of those probes counts as unknown.
"""

import contextlib
import re
from collections.abc import Callable
from typing import get_args

from msgspec.structs import replace

from netready.engine import formats
from netready.model import Grade, Result
from netready.names import PREFIX, Condition
from netready.probes.general import PROBE_NOT_LOADED
from netready.profiles.document import ConditionName, Profile
from netready.util import yamlfile
from netready.util.errors import UserError

# ANY_PROBES stands for the text of a profile that cannot be read. It makes the stand-in assume that the
# profile has probes, and so keep CNIPluginReady Unknown.
ANY_PROBES = "probes"

_NAME_PREFIX = "unloaded-"
_ABOUT_OTHERS = ("name", "extends", "disable", "warnOnly")
# This pattern finds the values of name, extends, disable and warnOnly in a profile that is not valid YAML.
_BLOCK = re.compile(rf"^\ufeff?(?:{'|'.join(_ABOUT_OTHERS)}):(.*(?:\n[ \t-].*)*)", re.MULTILINE)


def stand_in(file_name: str, text: str) -> Profile:
    named = [name for name in get_args(ConditionName) if name in text]
    if not named and ANY_PROBES in text:
        # The file has probes but names no known condition, perhaps because of a typo. The stand-in then makes
        # CNIPluginReady Unknown.
        named = [Condition.CNI_PLUGIN.removeprefix(PREFIX)]
    written = [{"name": f"load-{name}", "condition": name, "builtin": "not-loaded"} for name in named]
    probes = yamlfile.convert(written, tuple[formats.ProbeFormat, ...], file_name)
    name = _NAME_PREFIX + re.sub(r"[^A-Za-z0-9.]", "-", file_name)[-50:]
    head = {"apiVersion": "netready/v1", "kind": "Profile", "name": name}
    profile = yamlfile.convert(head, formats.ProfileFormat, file_name)
    others = re.sub(r"#.*", "", "\n".join(_BLOCK.findall(text)))
    with contextlib.suppress(UserError):
        document = yamlfile.parse(text.encode(errors="surrogateescape"), file_name)
        if isinstance(document, dict):
            others = str([document[key] for key in _ABOUT_OTHERS if key in document])
            profile = yamlfile.convert(
                head | {"match": document.get("match")}, formats.ProfileFormat, file_name
            )
    patterns = re.findall(r"[\w*][\w*?./-]{0,127}", others, re.ASCII)
    return replace(profile, probes=probes, warn_only=tuple(patterns[: yamlfile.MAX_ITEMS]))


def name_in(text: str) -> str:
    """Returns the name that a broken profile's text seems to give, or the empty string."""
    found = re.search(r"""^\ufeff?name: *["']?([\w.-]{1,63})""", text, re.MULTILINE | re.ASCII)
    return found[1] if found else ""


def could_be_a_profile(text: str) -> bool:
    """Says whether a broken file may be a profile. An empty file may, as it could still be being written."""
    return not text.strip() or any(word in text for word in (ANY_PROBES, "netready/", *_ABOUT_OTHERS[1:]))


def may_have_had(profile: Profile) -> list[str]:
    """Returns the name prefixes of the probes that a broken profile may have had. The prefix "" fits all."""
    words = profile.warn_only
    return [f"{word}/" for word in words] if words and "*" not in words else [""]


def is_stand_in(profile: Profile | None) -> bool:
    return bool(profile and profile.name.startswith(_NAME_PREFIX))


def doubted(run: Callable[[], Result]) -> Result:
    result = run()
    if result.grade is not Grade.FAIL:
        return result
    return PROBE_NOT_LOADED.unknown(
        f"a profile that did not load may switch this probe off; {result.message}"
    )
