"""Defines and checks the kinds of value that profiles and the config are made of."""

import re
from collections.abc import Iterable, Iterator
from fnmatch import translate
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from netready.model import DOCS_PATTERN, REASON_PATTERN

NAME_FORM = {"form": "a short name of ASCII letters and digits, with only - _ and . between them"}

Name = Annotated[str, Meta(pattern=r"^[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$", extra=NAME_FORM)]
Reason = Annotated[str, Meta(pattern=REASON_PATTERN, extra={"form": "a CamelCase code such as DaemonDown"})]
# A selector must require a label's value. Otherwise a remedy that deletes the CNI's pod could delete all pods
# of the node.
Selector = Annotated[
    str,
    Meta(
        pattern=r"^[\w./-]+(=[\w.-]+| in \([\w.-]+(, ?[\w.-]+)*\))(,[\w./-]+=[\w.-]+)*$",
        max_length=256,
        extra={"form": "a label selector such as app=acme-node"},
    ),
]
Text = Annotated[str, Meta(min_length=1, max_length=4096)]
Scalar = str | int | bool
Fact = Annotated[
    str, Meta(pattern=r"\$\{", extra={"form": "a whole number, or a fact such as ${config.mtu}"})
]
Number = int | Fact
Port = Annotated[int, Meta(ge=1, le=65535)] | Fact
Version = Annotated[str, Meta(pattern=r"^[!-~]{1,64}$", extra={"form": "a version such as 1.4.2"})]
WebAddress = Annotated[
    str, Meta(pattern=DOCS_PATTERN, extra={"form": "an http or https URL of up to 256 ASCII characters"})
]
OneOrMore = str | tuple[str, ...]
Patterns = Scalar | tuple[Scalar, ...]
Auto = Literal["auto"]
Families = Auto | Annotated[tuple[Literal["IPv4", "IPv6"], ...], Meta(min_length=1)]
BinDirs = Auto | Annotated[tuple[str, ...], Meta(min_length=1)]


class Section(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    pass


def each(value: Any) -> tuple[Any, ...]:
    """Returns as a tuple the value of a key that takes either one item or a list."""
    return () if value is None else value if isinstance(value, tuple) else (value,)


def walk(value: object, key: str = "") -> Iterator[tuple[str, object]]:
    """Yields the value and everything nested in it, each with its key as an error message would name it."""
    yield key, value
    for name, child in children(value):
        yield from walk(child, f"{key}[{name}]" if isinstance(name, int) else f"{key}.{name}")


def children(value: object) -> Iterator[tuple[object, object]]:
    """Yields the items of a section, mapping or list by YAML key or index. Unset keys are left out."""
    if isinstance(value, Struct):
        for name, written in zip(value.__struct_fields__, value.__struct_encode_fields__, strict=True):
            if (child := getattr(value, name)) not in (None, (), {}):
                yield written, child
    elif isinstance(value, dict):
        yield from ((str(name), child) for name, child in value.items())
    elif isinstance(value, tuple | list):
        yield from enumerate(value)


def is_literal(text: str | None) -> bool:
    return bool(text) and "${" not in str(text)


def is_pattern(text: str) -> bool:
    return any(character in text for character in "*?[")


def fits(value: str, patterns: Iterable[str]) -> bool:
    """Whether any of the globs matches a value. An empty value matches only "", so "*" means "is set"."""
    return any(
        value == text or bool(value and is_pattern(text) and _compiled(text).match(value))
        for text in patterns
    )


# Patterns get a small cache of their own, because fnmatch's would keep 32,768 compiled patterns, long after
# the profiles that held them are gone.
@lru_cache(maxsize=256)
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(translate(pattern))


def check_range(key: str, text: str | None) -> None:
    try:
        if is_literal(text):
            ip_network(str(text), strict=False)
    except ValueError:
        raise ValueError(f"{key}: {text!r} is not an IP address or range") from None


def check_link(key: str, text: str | None) -> None:
    if is_literal(text) and not re.fullmatch(r"[^\s/\0]{1,127}", str(text)):
        raise ValueError(f"{key}: {text!r} cannot be a link's name")


def check_path(key: str, text: str | None) -> None:
    if text and not text.startswith(("/", "${")):
        raise ValueError(f"{key}: {text!r} must be an absolute path")


# Kubernetes accepts these forms as the key of a label or a taint, and as a label's value.
_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DOMAIN = r"(?=[^/]{1,253}/)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"

QUALIFIED_NAME = re.compile(f"({_DOMAIN}/)?{_NAME}")
LABEL_VALUE = re.compile(f"({_NAME})?")


def check_api_url(url: str) -> None:
    """Checks the API server's URL, from the config or the command line, and raises a ValueError if it is bad.

    The error never quotes the whole URL, which may hold a password.
    """
    scheme, _, address = url.rstrip("/").partition("://")
    # Over plain http, the bearer token would travel unencrypted.
    if scheme.lower() != "https":
        raise ValueError("not an https:// URL such as https://10.0.0.1:6443")
    # If the URL had a wrong path, the API server would answer 404, and the agent would take its Node for
    # deleted.
    if re.search("[/?#@]", address):
        raise ValueError("only a host and a port may follow https://, with no user, path or query")
    host, port = address, "443"
    if ":" in address and not address.endswith("]"):
        host, _, port = address.rpartition(":")
    _check_host(host)
    if not re.fullmatch("[0-9]{1,5}", port) or not 0 < int(port) <= 65535:
        raise ValueError(f"the port {port!r} is not a number from 1 to 65535")


def _check_host(host: str) -> None:
    if ":" in host and not host.startswith("["):
        raise ValueError("an IPv6 address must stand in brackets")
    if not _is_address_or_name(host):
        raise ValueError(f"{host!r} is neither an IP address nor a host name")
    if not all(0 < len(label) < 64 for label in host.removesuffix(".").split(".")):
        raise ValueError(f"{host!r} has an empty or overlong part between its dots")


def _is_address_or_name(host: str) -> bool:
    try:
        if host.startswith("[") and host.endswith("]"):
            IPv6Address(host[1:-1])
        elif re.fullmatch("[0-9.]+", host):
            IPv4Address(host)
        else:
            return bool(re.fullmatch(r"[\w.-]{1,254}", host, re.ASCII))
    except ValueError:
        return False
    return True
