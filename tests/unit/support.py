"""Small builders that the unit tests share."""

import asyncio
import json

from netready.engine.catalog import Catalog
from netready.engine.formats import SettingsFormat, parse_settings
from netready.engine.runner import Engine
from netready.host.cache import ReadCache
from netready.host.linux.files import LinuxFiles
from netready.host.linux.source import LinuxSource
from netready.host.view import AgentHost
from netready.model import Findings, Node, Outcome, failed, passed, skipped, unknown, warned
from netready.names import Condition
from netready.policy.conditions import Judgement, judge
from netready.policy.damping import Now
from netready.policy.node_status import Extras, note_edits, status_patch

RESULTS = {
    "pass": passed("fine"),
    "warn": warned("Risk", "a risk"),
    "fail": failed("Broken", "broken"),
    "unknown": unknown("Blind", "cannot tell"),
    "pending": unknown("Pending", "waiting for a first answer"),
    "skipped": skipped("does not apply"),
    "no evidence": skipped("no peer to judge", "NoEvidence"),
}


def settings_of(document):
    return parse_settings(json.dumps(document).encode(), "config.yaml")


def at(seconds):
    return Now(seconds, 1_800_000_000 + seconds)


def findings(**grades):
    """findings(ROUTES="fail"): one probe for each core condition, which passes unless named."""
    return Findings(tuple(Outcome(one.name, one, RESULTS[grades.get(one.name, "pass")]) for one in Condition))


def judged(**grades):
    return judge(Judgement(), findings(**grades), SettingsFormat(), at(0))


def node_object(taints=(), labels=None, annotations=None, conditions=()):
    listed = [{"key": one, "effect": "NoSchedule"} if isinstance(one, str) else one for one in taints]
    metadata = {
        "name": "n1",
        "uid": "u1",
        "resourceVersion": "1",
        "labels": labels,
        "annotations": annotations,
    }
    return {"metadata": metadata, "spec": {"taints": listed}, "status": {"conditions": list(conditions)}}


def published(node, judgement, gates, now, boot_id="boot"):
    """The Node after one round of publishing."""
    patch = status_patch(node, judgement, gates, Extras(boot_id), now, heartbeat=False) or {
        "metadata": {},
        "status": {"conditions": []},
    }
    conditions = {one["type"]: one for one in node["status"]["conditions"] + patch["status"]["conditions"]}
    labels = (node["metadata"]["labels"] or {}) | patch["metadata"].get("labels", {})
    annotations = (
        (node["metadata"]["annotations"] or {}) | patch["metadata"].get("annotations", {}) | gates.records
    )
    if gates.taints != node["spec"]["taints"] or gates.records:
        annotations |= note_edits(node, judgement)
    return node_object(
        [taint for taint in gates.taints if taint["key"] not in gates.lift_startup],
        {key: value for key, value in labels.items() if value},
        {key: value for key, value in annotations.items() if value},
        [one for one in conditions.values() if "$patch" not in one],
    )


def put(root, path, content, mode=0o644):
    target = root / path.lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    target.write_bytes(text.encode() if isinstance(text, str) else text)
    target.chmod(mode)
    return target


def put_plugins(
    root,
    *names,
    directory="/opt/cni/bin",
    versions=("0.1.0", "0.2.0", "0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"),
):
    """Scripts that answer VERSION, for tests of which files are picked. The lab has the real plugins."""
    for name in names:
        put(
            root,
            f"{directory}/{name}",
            f"#!/bin/sh\necho '{json.dumps({'supportedVersions': versions})}'\n",
            0o755,
        )


def cache_for(root, runtime="containerd://2.1.4", mounts=None, on_change=lambda: None, **node):
    source = LinuxSource(LinuxFiles(str(root), mounts), LinuxFiles(""))
    cache = ReadCache(source, on_change)
    cache.put(("confined",), mounts is not None)
    if runtime:
        cache.put(("node",), Node("n1", runtime=runtime, **node))
        cache.put(("peers",), ())
    return source, cache


def host_for(root, runtime="containerd://2.1.4"):
    return AgentHost(cache_for(root, runtime)[1])


def probe_all(root, runtime="containerd://2.1.4", config=None, probe_dirs=(), given=None, **options):
    """Every probe's result for a directory as the host root. Only those about files mean anything here."""

    async def settle():
        answered = asyncio.Event()
        source, cache = cache_for(root, runtime, on_change=answered.set, **options)
        for key, value in (given or {}).items():
            cache.put(key, value)
        engine = Engine(cache, lambda _: settings_of(config or {}), Catalog(probe_dirs))
        seen = await engine.settle(answered)
        await cache.close()
        source.close()
        return seen

    return asyncio.run(settle())


def result_of(seen, name):
    return next(outcome.result for outcome in seen.outcomes if outcome.name == name)


def config_faults(seen):
    """The reasons for which CNIConfigReady would be False."""
    return [
        o.result.reason
        for o in seen.outcomes
        if o.condition == Condition.CNI_CONFIG and o.result.grade == "fail"
    ]
