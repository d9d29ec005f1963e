"""Decides what a secret is, and takes it out of text."""

import re
from functools import lru_cache

_SECRET_WORD = (
    r"(?:token|passw(?:or)?d|passphrase|pwd|secret|credential|psk|cookie|signature|authorization"
    r"|(?:api|access|private|auth|license|secret|encryption|client|shared|session|signing)[-_]?key(?:-data)?)s?"
)
_SECRET_NAME = re.compile(rf"{_SECRET_WORD}$", re.IGNORECASE)
# These say "secret" only as words of their own: a bypass is no pass.
_SECRET_LAST_WORDS = frozenset({"key", "keys", "auth", "auths", "pass", "pin", "sig", "jwt", "creds"})
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# The last word of a key whose value names a thing on the node, or chooses among a program's ways.
_PLAIN_LAST_WORDS = frozenset(
    {
        *("type", "name", "version", "versions", "mode", "backend", "level", "protocol", "vni", "table"),
        *("bridge", "master", "device", "dev", "link", "interface", "iface", "ifname", "prefix", "network"),
        *("nodename", "hostname", "namespace", "dir", "file", "socket", "kubeconfig"),
    }
)
_PLAIN_NAME = re.compile(r"[\w./*@+-]{1,256}")
_ADDRESS = r"(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|[0-9a-fA-F]{0,4}(?::[0-9a-fA-F]{0,4}){2,7})"
_HOST = rf"(?:localhost|{_ADDRESS}|\[{_ADDRESS}\])(?::[0-9]{{1,5}})?"
_PLAIN_SHAPE = re.compile(
    r"(?i:true|false|null|yes|no|on|off)|-?[0-9]{1,5}|0x[0-9a-fA-F]{1,4}|[0-9]{1,5}(?:ms|s|m|h)"
    rf"|{_ADDRESS}/[0-9]{{1,3}}|{_HOST}|https?://{_HOST}(?:/[a-z]{{0,16}}[0-9]?){{0,4}}"
    # A key in base64 can begin with a slash too, so a path must begin as a node's paths do.
    r"|(?:unix://)?/(?:etc|var|run|opt|usr|home|host|tmp|proc|sys|dev|lib|mnt|srv|data)/[\w./*@-]{0,256}"
)
_PUBLIC_FACT = re.compile(r"(?:(?:node|peer)[.\[](?:name|ip|podCIDR|labels)|network|loopback|family)\b")
_STEP = re.compile(r"\[([^\]]+)\]|([\w-]+)")


@lru_cache(maxsize=512)
def _last_word(name: str) -> str:
    return "".join(_WORD.findall(name[-64:])[-1:]).lower()


def is_secret_name(name: str) -> bool:
    """Whether a key, a variable, a header or a flag is named as one that holds a secret."""
    return bool(_SECRET_NAME.search(name[-64:])) or _last_word(name) in _SECRET_LAST_WORDS


def has_plain_shape(value: str) -> bool:
    """Whether it is a small number, a boolean, an address, a range or a path, or a list of those."""
    return len(value) <= 1024 and all(
        _PLAIN_SHAPE.fullmatch(one.strip()) for one in value.split(",") if one.strip()
    )


def is_harmless(path: str, value: str) -> bool:
    """Whether the value of a fact, such as config.healthPort, is known to be no secret.

    Vendors invent keys, so a value also counts by its shape. No shape excuses a key named as a secret.
    """
    if _PUBLIC_FACT.match(path):
        return True
    keys = [key for step in _STEP.findall(path) if not (key := step[0] or step[1]).isdecimal()]
    if any(map(is_secret_name, keys)):
        return False
    is_name = bool(keys) and _last_word(keys[-1]) in _PLAIN_LAST_WORDS and _PLAIN_NAME.fullmatch(value)
    return bool(is_name) or has_plain_shape(value)
