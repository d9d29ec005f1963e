"""Writes snapshots and replays them. `netready snapshot --help` says what a snapshot holds."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from dataclasses import replace as changed
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from netready.cni import runtime
from netready.cni.conflist import EXTENSIONS
from netready.engine import formats, memory
from netready.engine.catalog import HOST_DIRS, Catalog, DropIn, assemble, built_in
from netready.engine.plan import Plan
from netready.engine.runner import Engine
from netready.host.cache import ReadCache
from netready.host.facts import NOT_RECORDED, Exit, Failure, Pace
from netready.host.view import READS, AgentHost, Key, as_key, decode_answer, encode_answer, read_of
from netready.model import REASON_PATTERN, Attachment, Findings, Json, Node, Problem, Result, Verdict
from netready.names import Condition
from netready.probes.registry import kind_of
from netready.profiles.document import Match, ProbeSpec, Profile
from netready.profiles.settings import NetworkSettings, Settings
from netready.profiles.values import each
from netready.replay import earlier_proof, masking
from netready.util import yamlfile
from netready.util.errors import UserError
from netready.util.secrets import Secrets, shareable
from netready.util.text import path_steps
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
    # Only probes that run a command, make a request or handle a secret have their results stored. A replay
    # computes all other results again from the reads.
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
    # `digests` has a hash of the definition of each probe whose result is stored, so that a replay can tell
    # whether the probe has changed since.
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
    networks = tuple(map(masking.without_arguments, seen.settings.networks))
    settings = replace(seen.settings, networks=networks)
    drop_ins = [changed(d, profile=d.profile and masking.without_arguments(d.profile)) for d in seen.drop_ins]
    used = keys_used(settings, drop_ins)
    results = {
        name: replace(result, evidence=shareable(result.evidence)) for name, result in seen.results.items()
    }
    probes = probes_by_name(seen.settings, seen.drop_ins)
    answered = {name.removesuffix("-ipv6") for name in seen.results}.union(seen.results)
    snapshot = _Snapshot(
        schema_version=SCHEMA_VERSION,
        kind="Snapshot",
        version=__version__,
        taken_at=timestamp(time.time()),
        node=seen.node_name,
        ready=ready,
        settings=masking.written(_plain(settings), used),
        drop_ins=[_stored(drop_in, used) for drop_in in drop_ins],
        results=results,
        reads=[],
        digests={name: digest(probe) for name, probe in probes.items() if name in answered},
    )
    snapshot.reads = _needed_reads(seen, _recording(snapshot, "the snapshot"), used)
    return json.dumps(msgspec.to_builtins(snapshot), indent=1)


def _stored(drop_in: DropIn, used: masking.Keys) -> _DropIn:
    error = Problem(drop_in.source, drop_in.error).message
    return _DropIn(drop_in.source, drop_in.on_host, masking.written(_plain(drop_in.profile), used), error)


def _needed_reads(seen: Inspection, blank: Recording, used: masking.Keys) -> list[Json]:
    """Replays the masked snapshot, and returns only the reads that the replay asks for.

    The other reads must stay out, because a fact may have put a secret into a read's key, for example as the
    name of a link.
    """
    reads = {_stored_key(key): value for key, value in seen.reads.items()}
    known = plan_of(changed(seen, reads=reads)).context.cni.secrets
    answers = {
        key: _redacted(key, value, used, known)
        for key, value in reads.items()
        if read_of(key).in_snapshot and not (read_of(key) is AgentHost.text and key[1].startswith(HOST_DIRS))
    }
    needed = {key: encode_answer(value) for key, value in answers.items() if read_of(key).given}

    def note(asked: Key) -> None:
        if asked in answers:
            needed[asked] = encode_answer(answers[asked])
        elif original := next((key for key in answers if _is_masked_form(asked, key)), None):
            needed[asked] = _renamed(encode_answer(answers[original]), original, asked)
            answers[asked] = decode_answer(asked, needed[asked])

    catalog = Catalog(fixed=blank.drop_ins)
    Engine(_cache_of(answers, note), lambda _: blank.settings, catalog, blank.results).evaluate()
    return [{"read": key} | value for key, value in needed.items()]


def _is_masked_form(asked: Key, key: Key) -> bool:
    def fits(ours: object, theirs: object) -> bool:
        if isinstance(ours, str) and isinstance(theirs, str) and len(ours) == len(theirs):
            return all(
                letter in masking.MASK_LETTERS + other for letter, other in zip(ours, theirs, strict=True)
            )
        return ours == theirs

    return len(asked) == len(key) and all(map(fits, asked, key))


def _renamed(encoded: Json, original: Key, asked: Key) -> Json:
    """Masks a name, such as an interface's, in a host read's answer as it was masked in the arguments."""
    text = json.dumps(encoded)
    for was, now in zip(original, asked, strict=True):
        if was != now:
            text = text.replace(json.dumps(was)[1:-1], json.dumps(now)[1:-1])
    return dict(json.loads(text))


def keys_used(settings: Settings, drop_ins: Sequence[DropIn]) -> masking.Keys:
    profiles = [*built_in().values(), *(d.profile for d in drop_ins if d.profile)]
    mentioned, matches = json.dumps(_plain([settings, profiles])), list(_matches(profiles, settings))
    compared = {step.lower() for match in matches for path in match.config for step in path_steps(path)}
    compared |= {key.lower() for key in _annotations_in(matches)} | _steps_in(json.dumps(_plain(matches)))
    compared |= {key.lower() for key in runtime.PRESET_BY_NODE_KEY}
    return masking.Keys(
        frozenset(_steps_in(mentioned) | compared),
        frozenset(compared),
        frozenset(_node_keys(mentioned, matches, settings)),
    )


def probes_by_name(settings: Settings, drop_ins: Sequence[DropIn]) -> dict[str, ProbeSpec]:
    owners = {profile.name: profile.probes for profile in assemble(drop_ins).profiles.values()}
    owners |= {f"network.{network.name}": network.probes for network in settings.networks}
    return {f"{owner}/{probe.name}": probe for owner, probes in owners.items() for probe in probes}


def digest(probe: ProbeSpec) -> str:
    """Hashes the parts of a probe's definition that affect its result.

    The definition may hold a secret, so the hash is kept too short to confirm a guess at it.
    """
    key = kind_of(probe).key
    said = _plain([key, getattr(probe, key), probe.timeout, probe.reason, probe.remedy])
    return hashlib.sha256(json.dumps(said, sort_keys=True).encode()).hexdigest()[:4]


def read(data: bytes, source: str) -> Recording:
    return _recording(_parse(data, source), source)


def _recording(snapshot: _Snapshot, source: str) -> Recording:
    settings = yamlfile.convert(snapshot.settings, formats.SettingsFormat, f"{source}: settings")
    drop_ins = [
        DropIn(
            d.source,
            d.on_host,
            yamlfile.convert(d.profile, formats.ProfileFormat, f"{source}: dropIns") if d.profile else None,
            d.error,
        )
        for d in snapshot.drop_ins
    ]
    try:
        answers = _answers(snapshot.reads)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UserError(f"{source}: one of its reads is damaged: {error}") from error
    # Snapshots of earlier releases name the prerequisite that blocked a probe only in its evidence.
    results = {
        name: replace(result, blocked_by=result.blocked_by or str(result.evidence.get("prerequisite", "")))
        for name, result in snapshot.results.items()
    }
    return Recording(
        source, snapshot.node, parse_timestamp(snapshot.taken_at) or 0.0, snapshot.ready,
        settings, drop_ins, answers, results, snapshot.digests,
    )  # fmt: skip


def run(recording: Recording) -> Inspection:
    """Runs the probes on a snapshot's reads, never on this machine."""
    settings, drop_ins, results = recording.settings, recording.drop_ins, recording.results
    engine = Engine(_cache_of(recording.reads), lambda _: settings, Catalog(fixed=drop_ins), results)
    return Inspection(recording.node_name, settings, engine.evaluate(), drop_ins, recording.reads, results)


def plan_of(seen: Inspection | Recording) -> Plan:
    return Engine(_cache_of(seen.reads), lambda _: seen.settings, Catalog(fixed=seen.drop_ins)).plan()


def host_of(seen: Inspection | Recording) -> AgentHost:
    return AgentHost(_cache_of(seen.reads))


def _cache_of(answers: Mapping[Key, object], on_read: Callable[[Key], None] = lambda _: None) -> ReadCache:
    def recorded(key: Key) -> object:
        key = _stored_key(key)
        on_read(key)
        if read_of(key) is AgentHost.poll:
            return True
        named = " ".join(str(part) for part in key if part != "")
        return answers.get(key, Failure(NOT_RECORDED, f"the snapshot does not hold the read: {named}"))

    cache = ReadCache(None, recorded=recorded)
    for key, value in answers.items():
        if read_of(key).given and not isinstance(value, Failure):
            cache.put(key, value)
    return cache


def _answers(stored: list[Json]) -> dict[Key, object]:
    answers: dict[Key, object] = {}
    remembered, of_earlier_proof = [], {}
    for entry in stored:
        key = as_key(entry.get("read"))
        if key[0] == "remembered":
            # Release 0.1.0 stored each thing that it had seen working as a read of its own.
            _, subject = msgspec.convert(key, tuple[str, str])
            if entry.get("value"):
                remembered.append(subject)
        elif (
            isinstance(value := entry.get("value"), dict)
            and earlier_proof.TELLTALE_FIELDS.get(key[0]) in value
        ):
            of_earlier_proof[key[0]] = value
        else:
            answers[key] = _answer(key, entry)
    published = {key[-1]: answer for key, answer in answers.items() if isinstance(answer, Verdict)}
    connectivity = published.get(Condition.CONNECTIVITY)
    for name, value in earlier_proof.converted(of_earlier_proof, connectivity).items():
        answers[name,] = _answer((name,), {"value": value})
    answers.setdefault(AgentHost.memory.key(), memory.from_old_snapshot(remembered, published))
    return answers


def _answer(key: Key, entry: Json) -> object:
    """Decodes and validates the stored answer to one host read, so that a damaged snapshot is refused."""
    if key[0] not in READS:
        raise msgspec.ValidationError(f"no read is named {key[0]}")
    if "value" not in entry and "failure" not in entry:
        raise msgspec.ValidationError(f"{key[0]} has no answer")
    answer = decode_answer(key, entry)
    if isinstance(answer, Failure) and not re.fullmatch(REASON_PATTERN, answer.reason):
        raise msgspec.ValidationError(f"the reason why {key[0]} failed is not a CamelCase code")
    return answer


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


def _stored_key(key: Key) -> Key:
    """Returns a read's key as a snapshot stores it.

    The polling intervals are left out, and so is a CNI plugin's input, which may be secret.
    """
    if read_of(key) is AgentHost.call_plugin:
        return key[:4]
    return tuple(part for part in key if not isinstance(part, Pace))


def _plain(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value, enc_hook=lambda seconds: f"{seconds:.3f}s"))


def _matches(profiles: list[Profile], settings: Settings) -> Iterator[Match]:
    for profile in profiles:
        yield from (*each(profile.match), *each(profile.unless))
    owners: list[Profile | NetworkSettings] = [*profiles, *settings.networks]
    for owner in owners:
        for probe in owner.probes:
            yield from (*each(probe.when), *each(probe.unless))


def _steps_in(mentioned: str) -> set[str]:
    paths = re.findall(r"\b(?:config|annotations\]?)((?:\.[\w-]+|\[[^\]]+\])+)", mentioned)
    return {step.lower() for path in paths for step in path_steps(path)}


def _annotations_in(matches: list[Match]) -> Iterator[str]:
    for match in matches:
        named = match.node_annotation or ()
        yield from [named] if isinstance(named, str) else named


def _node_keys(mentioned: str, matches: list[Match], settings: Settings) -> set[str]:
    """Returns the keys of the labels and annotations that some probe can read."""
    paths = re.findall(r"\b(?:labels|annotations)\]?(\.[\w-]+|\[[^\]]+\])", mentioned)
    keys = {step for path in paths for step in path_steps(path)}.union(_annotations_in(matches))
    return keys.union(runtime.PRESET_BY_NODE_KEY, *(network.node_selector for network in settings.networks))


def _redacted(key: Key, value: Any, used: masking.Keys, known: Secrets) -> object:
    if isinstance(value, Failure):
        return replace(value, message=known.strike(value.message))
    if isinstance(value, Exit):
        return masking.plugin_answer(value, known)
    if isinstance(value, Node):
        return masking.node(value, used)
    if read_of(key) in (AgentHost.peers, AgentHost.spare_peers) and value:
        return tuple(masking.node(peer, used) for peer in value)
    if isinstance(value, Attachment):
        return replace(value, config=masking.json_text(value.config, used), error=known.strike(value.error))
    if read_of(key) is AgentHost.text and isinstance(value, str):
        return masking.json_text(value, used) if key[1].endswith(EXTENSIONS) else masking.lease_file(value)
    return value
