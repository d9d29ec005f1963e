"""Keeps secrets out of a bundle.

Anyone may have put a secret in an annotation or an environment variable, so only those on an allow-list are
kept. Free text, such as a log, can only be searched for secrets, which util/secrets.py does.
"""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import yaml

from netready import names
from netready.model import Json
from netready.probes.registry import KINDS
from netready.replay import masking
from netready.report import scheduling
from netready.util import secrets, yamlfile
from netready.util.errors import UserError
from netready.util.secrets import HIDDEN, Secrets
from netready.util.text import printable

_ANNOTATION_DOMAINS = re.compile(
    r"(netready|flannel\.alpha\.coreos\.com|projectcalico\.org|(network|io)\.cilium\.io|k8s\.ovn\.org"
    r"|node\.antrea\.io|kube-router\.io|meta\.helm\.sh|(cluster-autoscaler|node\.alpha|volumes)\.kubernetes\.io)/"
)
_JSON_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)("?)')
_PLAIN_VARIABLES = ("NETREADY_HOST_MOUNTS",)
_OPAQUE_KINDS = {kind.key for kind in KINDS if kind.redacted}
# A program or a person can write anything in these fields, so they get the strict search for secrets.
_FREE_TEXT = ("message", "note", "remedy", "command", "args", "path")

_strictly = partial(secrets.strike, strict=True)


def log(data: bytes, pod: Json) -> str:
    """Returns a pod's log with its secrets redacted.

    A program may print its arguments and environment, so the secrets among those are redacted too.
    """
    lines = _given_to(pod).strike(data.decode(errors="replace"), strict=True).splitlines()
    return "".join(printable(line.expandtabs(), 16 * 1024) + "\n" for line in lines)


def _given_to(pod: Json) -> Secrets:
    known = Secrets()
    for container in scheduling.all_containers(pod.get("spec") or {}):
        variables = {variable["name"]: variable.get("value", "") for variable in container.get("env", ())}
        known.note_variables(
            {name: value for name, value in variables.items() if name not in _PLAIN_VARIABLES}
        )
        known.note_arguments([*container.get("command", ()), *container.get("args", ())])
    return known


def values(found: Any, change: Callable[[str], str] = secrets.strike) -> Any:
    """Applies `change` to every string in a JSON value."""
    return secrets.in_document(found, change, lambda _: HIDDEN)


def report(found: Any) -> Any:
    """Scrubs a report of netready's own, in which only the messages can hold text from elsewhere."""
    return values(_trimmed(found, Secrets()))


def kubernetes_object(found: Json) -> Json:
    if isinstance(found.get("status"), dict):
        found = found | {"status": {key: value for key, value in found["status"].items() if key != "images"}}
    trimmed: Json = _trimmed(found, _given_to(found))
    if "binaryData" in trimmed:
        trimmed["binaryData"] = dict.fromkeys(trimmed["binaryData"], HIDDEN)
    data = trimmed.pop("data", None)
    scrubbed: Json = values(trimmed)
    if data:
        scrubbed["data"] = {name: _file(name, content) for name, content in data.items()}
    return scrubbed


def _trimmed(found: Any, known: Secrets) -> Any:
    """Scrubs annotations, variables and free text at any depth, since a DaemonSet holds a pod's template."""
    if isinstance(found, list):
        return [_trimmed(item, known) for item in found]
    if not isinstance(found, dict):
        return found
    kept = {key: _trimmed(value, known) for key, value in found.items() if key != "managedFields"}
    for key in kept.keys() & _FREE_TEXT:
        kept[key] = values(kept[key], partial(known.strike, strict=True))
    if isinstance(kept.get("annotations"), dict):
        kept["annotations"] = {key: _annotation(key, value) for key, value in kept["annotations"].items()}
    for key in ("env", "httpHeaders"):
        for variable in kept[key] if isinstance(kept.get(key), list) else ():
            if "value" in variable and variable.get("name") not in _PLAIN_VARIABLES:
                variable["value"] = HIDDEN
    return kept


def _annotation(key: str, value: str) -> str:
    if key == names.CANARY_ANNOTATION:
        # The annotation holds the canary's echo key, with which a reader could impersonate that canary.
        return re.sub(r'("key" *: *")[^"]*', rf"\1{HIDDEN}", value)
    if not _ANNOTATION_DOMAINS.match(key) or secrets.is_secret_name(key):
        return HIDDEN
    return _strictly(value)


def _file(name: str, content: str) -> str:
    """Returns a config or a profile without its comments, commands and HTTP requests."""
    try:
        parsed = yamlfile.parse(content.encode(), name) if name.endswith((".yaml", ".yml")) else None
    except UserError as error:
        return f"{HIDDEN}, as it cannot be parsed: {_strictly(str(error))}"
    if not isinstance(parsed, dict):
        return HIDDEN
    return yaml.safe_dump(
        values(masking.written(_without_opaque(parsed), masking.Keys()), _strictly), sort_keys=False
    )


def _without_opaque(found: Any) -> Any:
    if isinstance(found, dict):
        return {
            key: HIDDEN if key in _OPAQUE_KINDS else _without_opaque(value) for key, value in found.items()
        }
    return [_without_opaque(item) for item in found] if isinstance(found, list) else found


def foreign_pod(pod: Json) -> Json:
    """Keeps only the name, the images and the state of another product's pod."""
    return {
        "namespace": pod["metadata"]["namespace"],
        "name": pod["metadata"]["name"],
        "phase": pod["status"].get("phase"),
        "images": [container.get("image") for container in pod["spec"]["containers"]],
        "containers": [
            {key: container.get(key) for key in ("name", "ready", "restartCount")}
            | {key: _state(container.get(key) or {}) for key in ("state", "lastState")}
            for container in scheduling.container_statuses(pod)
        ],
    }


def _state(state: Json) -> Json:
    # A container's termination message can be the end of its log, so it is dropped.
    return {
        name: {key: value for key, value in details.items() if key != "message"}
        for name, details in state.items()
    }


def status(found: Json) -> Json:
    """Redacts an agent's status report. An agent of an older release leaves secrets in its results."""
    probes = [probe | {"evidence": _evidence(probe["evidence"])} for probe in found["probes"]]
    return dict(report(found | {"probes": probes}))


def _evidence(found: Json) -> Json:
    return Secrets().evidence(secrets.shareable(found))


def snapshot(taken: Json) -> str:
    """Redacts a snapshot, since one from an older agent may hold secrets.

    The data recorded from the host is masked without changing its length or shape, so that `netready check
    --from` still gives the same results.
    """
    results = {
        name: values(result | {"evidence": _evidence(result.get("evidence", {}))})
        for name, result in taken.get("results", {}).items()
    }
    return json.dumps(_masked(taken) | {"results": results}, indent=1)


def _masked(found: Any) -> Any:
    return secrets.in_document(found, _masked_text, _masked_text)


def _masked_text(text: str) -> str:
    """Masks the secrets in text recorded from the host. In JSON, each string is searched separately."""
    if not text.lstrip().startswith("{"):
        return secrets.mask(text)
    return _JSON_STRING.sub(lambda string: f'"{secrets.mask(string[1])}{string[2]}', text)
