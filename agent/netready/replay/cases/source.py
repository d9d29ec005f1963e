"""Runs the agent's own engine and policy on a described node, which answers every read of host/view.py."""

import json
import posixpath
import shlex
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from netready.cni.setup import read_setup
from netready.engine.catalog import Catalog, DropIn
from netready.engine.plan import Plan
from netready.engine.runner import Engine
from netready.host.cache import ReadCache, Topics
from netready.host.facts import NOT_APPLICABLE, CniConfig, Exit, Pace, Reply, Unreadable
from netready.host.memory import Memory
from netready.host.view import AgentHost, Key
from netready.model import Attachment, Cluster, Findings, Node
from netready.policy.conditions import Judgement, judge
from netready.policy.damping import Now
from netready.profiles.settings import Settings
from netready.replay.cases.daemons import Daemons
from netready.replay.cases.filesystem import FileSystem
from netready.replay.cases.kernel import Kernel

CNI_VERSIONS = ("0.1.0", "0.2.0", "0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0")


@dataclass(frozen=True)
class DescribedPlugin:
    versions: tuple[str, ...] = CNI_VERSIONS
    # The plugin answers STATUS with this error code, or succeeds if the code is 0.
    code: int = 0
    message: str = ""


@dataclass
class DescribedNode:
    """A simulated node.

    Each read of host/view.py is answered by the method of the same name on this class, or else on its
    `kernel`, `files` or `daemons`.
    """

    kernel: Kernel
    files: FileSystem
    daemons: Daemons
    commands: Mapping[str, Exit] = field(default_factory=dict)
    plugins: Mapping[str, DescribedPlugin] = field(default_factory=dict)
    node: Node | None = None
    peers: tuple[Node, ...] = ()
    cluster: Cluster = field(default_factory=Cluster)

    def cache(self) -> ReadCache:
        cache = _ImmediateCache(self)
        cache.put(AgentHost.node.key(), self.node)
        cache.put(AgentHost.peers.key(), self.peers)
        cache.put(AgentHost.cluster.key(), self.cluster)
        return cache

    def read(self, key: Key, topics: Topics) -> Any:
        part = next(
            candidate
            for candidate in (self, self.kernel, self.files, self.daemons)
            if hasattr(candidate, key[0])
        )
        return getattr(part, key[0])(*key[1:])

    async def fetch(self, key: Key, topics: Topics) -> Any:
        return self.read(key, topics)

    def cni_config(self) -> CniConfig | None:
        setup = read_setup(AgentHost(self.cache()), Settings())
        if setup.unreadable:
            raise setup.unreadable
        return setup.for_vendors

    def reached(self, moment: float) -> bool:
        return time.time() >= moment

    server_reached = reached

    def poll(self, _: Pace) -> bool:
        return True

    def reread_peers(self, _: tuple[str, ...]) -> Reply:
        return Reply()

    def attachment(self, name: str) -> Attachment:
        return Attachment(error=f"a described cluster has no NetworkAttachmentDefinition {name}")

    def execute(self, command: tuple[str, ...], *_: object) -> Exit:
        names = (shlex.join(command), " ".join(command), command[0])
        ends = (self.commands[name] for name in names if name in self.commands)
        return next(ends, Exit(None, error="No such file or directory"))

    def call_plugin(self, path: str, _: str, verb: str, *__: object) -> Exit:
        plugin = self.plugins.get(posixpath.basename(path), DescribedPlugin())
        if verb == "VERSION":
            return Exit(0, json.dumps({"cniVersion": "1.1.0", "supportedVersions": plugin.versions}))
        return Exit(1, json.dumps({"code": plugin.code, "msg": plugin.message})) if plugin.code else Exit(0)

    def hns_networks(self, *_: object) -> None:
        raise Unreadable(NOT_APPLICABLE, "a case describes a Linux node")

    def python_plugin(self, _: str) -> None:
        raise Unreadable("ProbeNotLoaded", "a case runs no Python probe; test those with FakeHost")


class _ImmediateCache(ReadCache):
    """A read cache for a simulated node, which answers at once, so no read is run in the background."""

    def ask(self, key: Key, pace: Pace | None = None) -> Any:
        return super().ask(key)


# A test case with `lasting` continues the simulated clock of the earlier case that its `after` names. If that
# case had no `lasting`, the clock starts at this many seconds, when every earlier wait has run out.
_SECONDS_BETWEEN_CASES = 86400.0


@dataclass(frozen=True)
class Seen:
    """The agent's findings and state in one test case, from which a case that names it in `after` starts."""

    plan: Plan
    findings: Findings
    judgement: Judgement
    memory: Memory
    at: float = 0.0


def look(
    node: DescribedNode,
    settings: Settings,
    drop_ins: Sequence[DropIn],
    before: Seen | None = None,
    lasting: float | None = None,
) -> Seen:
    """Runs the probes on a simulated node, and derives its conditions.

    Without `lasting`, conditions change at once as in `netready check`, and do not wait for failAfter.
    """
    settings = settings.for_labels(node.node.labels if node.node else {})
    cache = node.cache()
    cache.put(AgentHost.memory.key(), before.memory if before else Memory())
    engine = Engine(cache, lambda _: settings, Catalog(fixed=drop_ins))
    findings, plan = engine.evaluate(), engine.plan()
    memory = AgentHost(cache).memory()
    if before is None or lasting is None:
        return Seen(plan, findings, judge(Judgement(), findings, settings, Now(0, 0)), memory)
    judgement, changed_at = before.judgement, before.at or _SECONDS_BETWEEN_CASES
    for moment in (changed_at, changed_at + lasting):
        # A live agent counts a slow probe's failure only after running it again, so every probe is marked as
        # having just run.
        findings = replace(findings, ran_at={outcome.name: moment for outcome in findings.outcomes})
        judgement = judge(judgement, findings, settings, Now(moment, moment))
    return Seen(plan, findings, judgement, memory, changed_at + lasting)
