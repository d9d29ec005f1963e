"""Takes out of a snapshot whatever the verdict does not depend on. What is kept is listed; the rest goes."""

import re
from collections.abc import Iterable, Mapping

import msgspec
from msgspec.structs import replace

from netready.host.canary import CanaryView, parse_canary_status
from netready.model import Node, Result
from netready.probes.registry import kind_of
from netready.profiles.document import Probe

_CONFIG_KEYS = {
    *("type", "name", "cniversion", "cniversions", "disablecheck", "disablegc", "loadonlyinlinedplugins"),
    *("subnet", "rangestart", "rangeend", "gateway", "dst", "gw", "datadir", "subnetfile"),
    *("bridge", "master", "clusternetwork", "bindir", "daemonsocketpath", "device"),
}
# Keys with secret values. They are masked, not dropped: a profile may test that one is set.
_SECRET_KEY = re.compile("token|passw|secret|credential|key$")
_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*+")(\s*:)?|[^\s"\[\]{},:]+|"', re.DOTALL)
_PLAIN_VALUE = re.compile(r"true|false|null|NaN|-?Infinity|-?[0-9.]{1,12}([eE][-+]?[0-9]+)?")
_KEY = re.compile(r'"[^\s"]{0,64}"')
_LEASE_LINE = re.compile(r"\ufeff?FLANNEL_(IPV6_)?(NETWORK|SUBNET|MTU|IPMASQ)\b")


def is_secret(key: str) -> bool:
    return bool(_SECRET_KEY.search(key.lower()))


def _masked(text: str) -> str:
    """Replaces letters and digits with x, so that a syntax error is still at the same line and column."""
    return re.sub(r"\\u[0-9a-fA-F]{4}|\\.|\w", lambda m: {6: "\\u0078", 2: m[0], 1: "x"}[len(m[0])], text)


def cni_config(text: str, referenced: set[str]) -> str:
    """`referenced` holds the lower-case words that profiles mention."""
    key = ""

    def token(match: re.Match[str]) -> str:
        nonlocal key
        if match[2] and _KEY.fullmatch(match[1]):
            key = match[1][1:-1].lower()
            return match[0]
        if match[1]:
            needed = key in _CONFIG_KEYS or (key in referenced and not is_secret(key))
            return match[0] if needed else _masked(match[0])
        return match[0] if _PLAIN_VALUE.fullmatch(match[0]) else _masked(match[0])

    return _TOKEN.sub(token, text)


def lease_file(text: str) -> str:
    return "\n".join(line if _LEASE_LINE.match(line) else _masked(line) for line in text.split("\n"))


def node(found: Node, mentioned: set[str]) -> Node:
    def kept(entries: dict[str, str]) -> dict[str, str]:
        return {key: value for key, value in entries.items() if key in mentioned}

    return replace(
        found,
        labels=kept(found.labels),
        annotations=kept(found.annotations),
        canary=_canary_status(found.canary),
    )


def results(by_probe: Mapping[str, Result]) -> dict[str, Result]:
    """A daemon's answer can hold anything, such as the credentials that it has just refused."""
    return {
        name: replace(one, evidence={key: value for key, value in one.evidence.items() if key != "body"})
        for name, one in by_probe.items()
    }


def probes(listed: Iterable[Probe]) -> tuple[Probe, ...]:
    """A snapshot holds the results of commands and requests, and so need not hold their arguments."""
    return tuple(map(_probe, listed))


def _probe(probe: Probe) -> Probe:
    kind = kind_of(probe)
    return replace(probe, **{kind.key: kind.redacted}) if kind.redacted else probe


def canary(view: CanaryView) -> CanaryView:
    peers = (
        replace(one, target=replace(one.target, key=_blank(one.target.key))) for one in view.observed.peers
    )
    return replace(view, observed=replace(view.observed, peers=tuple(peers)))


def _canary_status(annotation: str) -> str:
    status = parse_canary_status(annotation)
    return msgspec.json.encode(replace(status, key=_blank(status.key))).decode() if status else ""


def _blank(key: str) -> str:
    """With an echo key, whoever reads the snapshot could pass for that peer's canary."""
    return "0" * len(key)
