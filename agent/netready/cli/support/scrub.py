"""Keeps secrets out of a bundle.

Where anyone may have put one, as in an annotation or a variable, only what is listed stays. Free text, such
as a log, can only be searched for what looks like one.
"""

import json
import re
from typing import Any

import yaml

from netready import names
from netready.model import Json
from netready.probes.registry import KINDS
from netready.util import yamlfile
from netready.util.errors import UserError
from netready.util.text import printable

HIDDEN = "REDACTED"

_SECRET_WORD = (
    r"(?:token|passw(?:or)?d|passphrase|secret|credential|psk"
    r"|(?:api|access|private|auth|license|secret|encryption|client)[-_]?key(?:-data)?)s?"
)
# In each of these, the first group stays.
_CERTAIN = re.compile(
    r"(://)[^/\s\"']{1,512}(?=@)"
    r"|(://)[^/:\s\"']{1,256}:(?![0-9]+/)[^\s\"'@]{1,256}(?=@)"
    r"|(\bBearer )[\w.~+/=-]{8,}"
    r"|()\beyJ[\w-]{5,}\.[\w-]{5,}\.[\w-]*"
    r"|()\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|()\b(?:k8s-aws-v1\.|ya29\.|sha256~|gh[opsu]_)[\w.-]{16,}"
    r"|()\b[a-z0-9]{6}\.[a-z0-9]{16}\b(?![.-])"
    r"|()-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z)"
)
_LIKELY = re.compile(
    rf"({_SECRET_WORD}\\?[\"']?[ \t]{{0,8}}[=:][ \t]{{0,8}}\\?)"
    r"(?:\[[^]\n]*]|{[^}\n]*}|\"[^\"\n]*\"|'[^'\n]*'|[^\s&,;]+)"
    rf"|(--[\w-]{{0,40}}{_SECRET_WORD} )[^\s-]\S*"
    r"|(authorization\\?[\"']? ?[=:] ?)[^\n]+",
    re.IGNORECASE,
)
_SECRET_NAME = re.compile(f"{_SECRET_WORD}$", re.IGNORECASE)
_ANNOTATION_DOMAINS = re.compile(
    r"(netready|flannel\.alpha\.coreos\.com|projectcalico\.org|(network|io)\.cilium\.io|k8s\.ovn\.org"
    r"|node\.antrea\.io|kube-router\.io|meta\.helm\.sh|(cluster-autoscaler|node\.alpha|volumes)\.kubernetes\.io)/"
)
_PLAIN_VARIABLES = ("NETREADY_HOST_MOUNTS",)
_OPAQUE_KINDS = {kind.key for kind in KINDS if kind.redacted}


def text(found: str) -> str:
    return _hide(_LIKELY, _hide(_CERTAIN, found))


def _hide(pattern: re.Pattern[str], found: str) -> str:
    return pattern.sub(lambda match: match[match.lastindex or 0] + HIDDEN, found)


def log(data: bytes) -> str:
    lines = text(data.decode(errors="replace")).splitlines()
    return "".join(printable(line.expandtabs(), 16 * 1024) + "\n" for line in lines)


def values(found: Any) -> Any:
    """Every string in a JSON value."""
    if isinstance(found, dict):
        return {key: HIDDEN if _holds_a_secret(str(key), one) else values(one) for key, one in found.items()}
    if isinstance(found, list | tuple):
        return [
            HIDDEN if _is_secret_flag(before) else values(one)
            for before, one in zip([None, *found], found, strict=False)
        ]
    return text(found) if isinstance(found, str) else found


def _holds_a_secret(key: str, value: object) -> bool:
    # A mapping named "token" is a probe, which has only a path.
    is_probe = key == "token" and isinstance(value, dict)
    return bool(_SECRET_NAME.search(key)) and isinstance(value, str | list | dict) and not is_probe


def _is_secret_flag(word: object) -> bool:
    return isinstance(word, str) and word.startswith("-") and bool(_SECRET_NAME.search(word))


def kubernetes_object(found: Json) -> Json:
    trimmed: Json = _trimmed(found)
    if isinstance(trimmed.get("status"), dict):
        trimmed["status"].pop("images", None)
    if "binaryData" in trimmed:
        trimmed["binaryData"] = dict.fromkeys(trimmed["binaryData"], HIDDEN)
    data = trimmed.pop("data", None)
    return dict(values(trimmed)) | (
        {"data": {name: _file(name, one) for name, one in data.items()}} if data else {}
    )


def _trimmed(found: Any) -> Any:
    """At any depth, since a DaemonSet holds a pod."""
    if isinstance(found, list):
        return [_trimmed(one) for one in found]
    if not isinstance(found, dict):
        return found
    kept = {key: _trimmed(one) for key, one in found.items() if key != "managedFields"}
    if isinstance(kept.get("annotations"), dict):
        kept["annotations"] = {key: _annotation(key, one) for key, one in kept["annotations"].items()}
    for key in ("env", "httpHeaders"):
        for variable in kept[key] if isinstance(kept.get(key), list) else ():
            if "value" in variable and variable.get("name") not in _PLAIN_VARIABLES:
                variable["value"] = HIDDEN
    return kept


def _annotation(key: str, value: str) -> str:
    if key == names.CANARY_ANNOTATION:
        # With its echo key, a reader could pass for that canary.
        return re.sub(r'("key" *: *")[^"]*', rf"\1{HIDDEN}", value)
    return value if _ANNOTATION_DOMAINS.match(key) else HIDDEN


def _file(name: str, content: str) -> str:
    """A config or a profile, without its comments and, as in a snapshot, its commands and requests."""
    try:
        parsed = yamlfile.parse(content.encode(), name) if name.endswith((".yaml", ".yml")) else None
    except UserError as error:
        return f"{HIDDEN}, as it cannot be parsed: {text(str(error))}"
    if not isinstance(parsed, dict):
        return HIDDEN
    return yaml.safe_dump(values(_without_opaque(parsed)), sort_keys=False)


def _without_opaque(found: Any) -> Any:
    if isinstance(found, dict):
        return {key: HIDDEN if key in _OPAQUE_KINDS else _without_opaque(one) for key, one in found.items()}
    return [_without_opaque(one) for one in found] if isinstance(found, list) else found


def foreign_pod(pod: Json) -> Json:
    """Of another product's pod, only what it runs and how that is going."""
    statuses = [*pod["status"].get("initContainerStatuses", ()), *pod["status"].get("containerStatuses", ())]
    return {
        "namespace": pod["metadata"]["namespace"],
        "name": pod["metadata"]["name"],
        "phase": pod["status"].get("phase"),
        "images": [one.get("image") for one in pod["spec"]["containers"]],
        "containers": [
            {key: one.get(key) for key in ("name", "ready", "restartCount")}
            | {key: _state(one.get(key) or {}) for key in ("state", "lastState")}
            for one in statuses
        ],
    }


def _state(state: Json) -> Json:
    # The message can be the end of its log.
    return {
        name: {key: one for key, one in details.items() if key != "message"}
        for name, details in state.items()
    }


def status(report: Json) -> Json:
    """A daemon's answer can hold anything, such as the credentials that it has just refused."""
    probes = [
        one | {"evidence": {key: value for key, value in one["evidence"].items() if key != "body"}}
        for one in report["probes"]
    ]
    return dict(values(report | {"probes": probes}))


def snapshot(taken: Json) -> str:
    """The agent has redacted it. Its reads must keep their shape, or a replay would go otherwise."""
    return json.dumps(_certain(taken | {"results": values(taken.get("results"))}), indent=1)


def _certain(found: Any) -> Any:
    if isinstance(found, dict):
        return {key: _certain(one) for key, one in found.items()}
    if isinstance(found, list):
        return [_certain(one) for one in found]
    return _hide(_CERTAIN, found) if isinstance(found, str) else found
