"""Writes a snapshot and replays one. `netready snapshot --help` describes it."""

import hashlib
import json
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from dataclasses import replace as changed
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from netready.cni import presets
from netready.cni.conflist import EXTENSIONS
from netready.config.settings import Settings
from netready.engine import formats, memory, redact
from netready.engine.catalog import HOST_DIRS, Catalog, DropIn, assemble, built_in
from netready.engine.plan import Plan
from netready.engine.runner import Engine
from netready.host import codec, reads
from netready.host.cache import ReadCache
from netready.host.canary import CanaryView
from netready.host.facts import NOT_RECORDED, Failure, Pace
from netready.host.reads import Key
from netready.model import Attachment, Findings, Json, Node, Result, Verdict
from netready.probes.registry import kind_of
from netready.profiles import template
from netready.profiles.document import Match, Probe, Profile
from netready.profiles.values import each
from netready.util import yamlfile
from netready.util.errors import UserError
from netready.util.timetext import parse_timestamp, timestamp
from netready.version import __version__

SCHEMA_VERSION = 1
MAX_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True)
class Inspection:
    """One run of every probe on a node, with all that the probes read."""

    node_name: str | None
    settings: Settings
    findings: Findings
    drop_ins: list[DropIn]
    reads: Mapping[Key, object]
    # By probe, for those that run a command or make a request.
    results: Mapping[str, Result]


@dataclass(frozen=True)
class Recording:
    """A snapshot, ready to be replayed."""

    source: str
    node_name: str | None
    taken_at: float
    ready: bool | None
    settings: Settings
    drop_ins: list[DropIn]
    reads: Mapping[Key, object]
    results: Mapping[str, Result]
    # By probe, the digest() of the definition that gave its result.
    digests: Mapping[str, str]


class _DropIn(Struct, rename="camel"):
    source: str
    on_host: bool
    profile: Json | None
    error: str


class _Snapshot(Struct, rename="camel"):
    schema_version: int
    kind: str
    version: str
    taken_at: str
    node: str | None
    ready: bool | None
    settings: Json
    drop_ins: list[_DropIn]
    results: dict[str, Result]
    reads: list[Json]
    digests: dict[str, str] = field(default_factory=dict)


def write(seen: Inspection, ready: bool | None) -> str:
    settings = replace(
        seen.settings,
        networks=tuple(replace(n, probes=redact.probes(n.probes)) for n in seen.settings.networks),
    )
    redacted = [
        changed(d, profile=d.profile and replace(d.profile, probes=redact.probes(d.profile.probes)))
        for d in seen.drop_ins
    ]
    referenced, node_keys = keys_used(settings, redacted)
    stored_reads = [
        {"read": _identity(key)} | codec.encode(_redacted(key, value, node_keys, referenced))
        for key, value in seen.reads.items()
        if reads.of(key).in_snapshot and not (reads.of(key) is reads.TEXT and key[1].startswith(HOST_DIRS))
    ]
    drop_ins = [_DropIn(d.source, d.on_host, _plain(d.profile), d.error) for d in redacted]
    probes = probes_by_name(seen.settings, seen.drop_ins)
    answered = {name.removesuffix("-ipv6") for name in seen.results}.union(seen.results)
    snapshot = _Snapshot(
        SCHEMA_VERSION, "Snapshot", __version__, timestamp(time.time()), seen.node_name, ready,
        _plain(settings), drop_ins, redact.results(seen.results), stored_reads,
        {name: digest(probe) for name, probe in probes.items() if name in answered},
    )  # fmt: skip
    return json.dumps(msgspec.to_builtins(snapshot), indent=1)


def keys_used(settings: Settings, drop_ins: Sequence[DropIn]) -> tuple[set[str], set[str]]:
    """The keys of the CNI config, and the labels and annotations, that some probe can read."""
    profiles = [*built_in().values(), *(d.profile for d in drop_ins if d.profile)]
    mentioned, matches = json.dumps(_plain([settings, profiles])), list(_matches(profiles, settings))
    return _config_keys(mentioned, matches), _node_keys(mentioned, matches, settings)


def probes_by_name(settings: Settings, drop_ins: Sequence[DropIn]) -> dict[str, Probe]:
    owners = {one.name: one.probes for one in assemble(drop_ins).profiles.values()}
    owners |= {f"network.{one.name}": one.probes for one in settings.networks}
    return {f"{owner}/{probe.name}": probe for owner, probes in owners.items() for probe in probes}


def digest(probe: Probe) -> str:
    """Of all that shapes a probe's result. Too short to confirm a guess at a secret among the values."""
    key = kind_of(probe).key
    said = _plain([key, getattr(probe, key), probe.timeout, probe.reason, probe.remedy])
    return hashlib.sha256(json.dumps(said, sort_keys=True).encode()).hexdigest()[:4]


def read(data: bytes, source: str) -> Recording:
    snapshot = _parse(data, source)
    settings = yamlfile.convert(snapshot.settings, formats.Settings, f"{source}: settings")
    drop_ins = [
        DropIn(
            d.source,
            d.on_host,
            yamlfile.convert(d.profile, formats.Profile, f"{source}: dropIns") if d.profile else None,
            d.error,
        )
        for d in snapshot.drop_ins
    ]
    try:
        answers = _answers(snapshot.reads)
    except Exception as error:
        raise UserError(f"{source}: one of its reads is damaged: {error}") from error
    return Recording(
        source, snapshot.node, parse_timestamp(snapshot.taken_at) or 0.0, snapshot.ready,
        settings, drop_ins, answers, snapshot.results, snapshot.digests,
    )  # fmt: skip


def replay(data: bytes, source: str) -> tuple[Inspection, bool | None]:
    """Runs the probes on a snapshot's reads, never on this machine. Also returns its stored `ready`."""
    recording = read(data, source)
    return run(recording), recording.ready


def run(recording: Recording) -> Inspection:
    settings, drop_ins, results = recording.settings, recording.drop_ins, recording.results
    engine = Engine(_cache_of(recording.reads), lambda _: settings, Catalog(fixed=drop_ins), results)
    with _blaming(recording.source):
        findings = engine.evaluate()
    return Inspection(recording.node_name, settings, findings, drop_ins, recording.reads, results)


def plan_of(seen: Inspection | Recording) -> Plan:
    engine = Engine(_cache_of(seen.reads), lambda _: seen.settings, Catalog(fixed=seen.drop_ins))
    with _blaming("the snapshot"):
        return engine.plan()


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise UserError(f"{source}: it holds a value that no node could have: {error}") from error


def _cache_of(answers: Mapping[Key, object]) -> ReadCache:
    def recorded(key: Key) -> object:
        if reads.of(key) is reads.POLL:
            return True
        named = " ".join(str(part) for part in _identity(key) if part != "")
        return answers.get(
            _identity(key), Failure(NOT_RECORDED, f"the snapshot does not hold the read: {named}")
        )

    cache = ReadCache(None, recorded=recorded)
    for key, value in answers.items():
        if reads.of(key).given and not isinstance(value, Failure):
            cache.put(key, value)
    return cache


def _answers(stored: list[Json]) -> dict[Key, object]:
    by_key = {codec.as_key(one["read"]): one for one in stored}
    # Release 0.1.0 stored each thing that it had seen working as a read of its own.
    remembered = [key[1] for key, one in by_key.items() if key[0] == "remembered" and one["value"]]
    answers = {key: codec.decode(key, one) for key, one in by_key.items() if key[0] != "remembered"}
    published = {key[1]: answer for key, answer in answers.items() if isinstance(answer, Verdict)}
    answers.setdefault(reads.MEMORY.key(), memory.from_old_snapshot(remembered, published))
    return answers


def _parse(data: bytes, source: str) -> _Snapshot:
    if len(data) > MAX_BYTES:
        raise UserError(f"{source}: larger than the limit of {MAX_BYTES // 2**20} MiB")
    try:
        document = json.loads(data)
        if not isinstance(document, dict) or document.get("kind") != "Snapshot":
            raise UserError(f"{source}: not a snapshot; make one with `netready snapshot`")
        if document.get("schemaVersion") != SCHEMA_VERSION:
            raise UserError(
                f"{source}: its format, version {document.get('schemaVersion')}, needs a newer netready"
            )
        return msgspec.convert(document, _Snapshot)
    except RecursionError:
        raise UserError(f"{source}: nested too deeply to be a snapshot") from None
    except (ValueError, msgspec.ValidationError) as error:
        raise UserError(f"{source}: not a whole snapshot: {error}") from error


def _identity(key: Key) -> Key:
    """The key as a snapshot stores it: without a plugin's input, which may be secret, or a read's pace."""
    if reads.of(key) is reads.CALL_PLUGIN:
        return key[:4]
    return tuple(part for part in key if not isinstance(part, Pace))


def _plain(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=lambda seconds: f"{seconds:.3f}s"))


def _matches(profiles: list[Profile], settings: Settings) -> Iterator[Match]:
    for profile in profiles:
        yield from (*each(profile.match), *each(profile.unless))
    for probes in (*(one.probes for one in profiles), *(one.probes for one in settings.networks)):
        for probe in probes:
            yield from (*each(probe.when), *each(probe.unless))


def _config_keys(mentioned: str, matches: list[Match]) -> set[str]:
    paths = re.findall(r"\bconfig((?:\.[\w-]+|\[[^\]]+\])+)", mentioned)
    paths += [path for match in matches for path in match.config]
    return {step.lower() for path in paths for step in template.steps(path)}


def _node_keys(mentioned: str, matches: list[Match], settings: Settings) -> set[str]:
    """The labels and annotations that some probe can read."""
    paths = re.findall(r"\b(?:labels|annotations)\]?(\.[\w-]+|\[[^\]]+\])", mentioned)
    keys = {step for path in paths for step in template.steps(path)}
    for match in matches:
        named = match.node_annotation or ()
        keys.update([named] if isinstance(named, str) else named)
    return keys.union(presets.MARKS, *(network.node_selector for network in settings.networks))


def _redacted(key: Key, value: Any, node_keys: set[str], referenced: set[str]) -> object:
    if isinstance(value, Node):
        return redact.node(value, node_keys)
    if reads.of(key) is reads.PEERS and value:
        return tuple(redact.node(peer, node_keys) for peer in value)
    if isinstance(value, CanaryView):
        return redact.canary(value)
    if reads.of(key) is reads.ATTACHMENT and isinstance(value, Attachment):
        return replace(value, config=redact.cni_config(value.config, referenced))
    if reads.of(key) is reads.TEXT and isinstance(value, str):
        return (
            redact.cni_config(value, referenced) if key[1].endswith(EXTENSIONS) else redact.lease_file(value)
        )
    return value
