"""Finds flaws: values that are well formed, but with which a probe could only fail.

A profile with a flaw still loads. The flawed probe is unknown, and `netready validate` names the flaw. Each
function returns the flaw in words, or the empty string.
"""

import posixpath
import re
from ipaddress import ip_network

from netready.model import family_of
from netready.profiles.values import is_literal, is_pattern

# The kernel's IFNAMSIZ is 16 bytes, which includes the closing NUL.
_LONGEST_LINK = 15
_MAC = re.compile(r"[0-9a-fA-F]{2}([:-][0-9a-fA-F]{2})+")


def of_link(key: str, name: str | None) -> str:
    if name and is_literal(name) and not is_pattern(name) and len(name.encode()) > _LONGEST_LINK:
        return f"{key}: {name!r} is longer than a link's name can be, which is {_LONGEST_LINK} bytes"
    return ""


def of_mac(mac: str | None) -> str:
    if mac and is_literal(mac) and not _MAC.fullmatch(mac):
        return f"mac: {mac!r} is not a MAC such as 02:00:00:00:00:01"
    return ""


def of_file(key: str, path: str | None) -> str:
    if path and is_literal(path) and re.search(r"[*?]", posixpath.dirname(path)):
        return f"{key}: only the last part of {path!r} can hold * or ?"
    return ""


def of_one_file(key: str, path: str | None) -> str:
    if path and is_literal(path) and re.search(r"[*?]", path):
        return f"{key}: {path!r} must name one file, with no * or ?"
    return ""


def of_number(key: str, number: object, least: int, most: int = 2**32 - 1) -> str:
    if isinstance(number, int) and not least <= number <= most:
        return f"{key}: {number} is not from {least} to {most}"
    return ""


def of_families(source: str | None, to: str | None) -> str:
    if source and to and is_literal(source) and is_literal(to) and family_of(source) != family_of(to):
        return f"to: {to} is of another family than {source}"
    return ""


def of_range(ip: str | None, within: str | None) -> str:
    if not (ip and within and is_literal(ip) and is_literal(within)):
        return ""
    inside = ip_network(ip.partition("/")[0])[0] in ip_network(within, strict=False)
    return "" if inside else f"ip: {ip} is not within {within}"
