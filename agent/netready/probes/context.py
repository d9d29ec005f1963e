"""Defines the Context that every probe gets: the host, the settings, the CNI config and the peers."""

import contextlib
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import msgspec

from netready.cni import gojson
from netready.cni.chain import Call
from netready.cni.conflist import Network
from netready.cni.runtime import Runtime
from netready.cni.setup import CniSetup
from netready.host.facts import NOT_RECORDED, Address, Link, Pace, Pending, Unreadable
from netready.host.memory import Subject
from netready.host.view import AgentHost
from netready.model import (
    NO_EVIDENCE,
    TIME_TO_BE_ROUTED,
    Family,
    Grade,
    Node,
    Reason,
    Result,
    family_of,
    parse_range,
    passed,
    skipped,
    unknown,
)
from netready.profiles import template
from netready.profiles.document import ProbeSpec, Profile
from netready.profiles.settings import Settings
from netready.profiles.values import Patterns, each, fits, is_pattern
from netready.util.secrets import Secrets
from netready.util.text import path_steps

DEFAULT_TIMEOUT = 5.0
DEFAULT_INTERVAL = 10.0

PROBE_INVALID = Reason(
    "ProbeInvalid",
    "A probe has a value with which it could only fail, so it is not judged.",
    "Correct the profile, or the fact that the message names.",
)

_NUMBER = re.compile(r"(?P<hex>0[xX][0-9a-fA-F]{1,16})|-?[0-9]{1,20}")

T = TypeVar("T")


class Done(Exception):
    """Ends a probe early, with its result."""

    def __init__(self, result: Result) -> None:
        self.result = result


@dataclass(frozen=True)
class Context:
    host: AgentHost
    settings: Settings
    cni: CniSetup
    family: Family
    # `call` is the CNI plugin that the probe's profile matched. ${config...} reads that plugin's config.
    call: Call | None = None
    probe: ProbeSpec | None = None
    # `profiles` pairs each profile that applies to this node with the CNI plugin that it matched.
    profiles: tuple[tuple[Profile, Call | None], ...] = ()
    # `known_profiles` also has the profiles that do not apply to this node, because a remedy may need the pod
    # selector of one of them.
    known_profiles: tuple[Profile, ...] = ()
    # `undecided` is set if a hung file read leaves it open whether the probe applies to this node. The probe
    # then reports Unknown.
    undecided: Unreadable | None = None
    # A probe adds each secret that it uses to `handled`, and the engine redacts them from the probe's result.
    handled: Secrets = field(default_factory=Secrets, compare=False)

    @property
    def node(self) -> Node:
        if node := self.host.node():
            return node
        if self.host.cluster().configured:
            raise Done(unknown("NodeUnavailable", "the Node object has not been read from the API server"))
        raise Done(skipped("this probe needs a cluster", "NoCluster"))

    @property
    def runtime(self) -> Runtime:
        if self.cni.unreadable or not self.cni.runtime:
            raise self.cni.unreadable or Done(skipped("no container runtime is known"))
        return self.cni.runtime

    @property
    def network(self) -> Network:
        """The CNI config that the runtime selects. If there is none, reading it ends the probe as skipped."""
        if self.runtime and self.cni.selection.network:
            return self.cni.selection.network
        raise Done(skipped("no CNI config is selected"))

    @property
    def main(self) -> Call:
        """The CNI plugin that creates a pod's interface. If unknown, reading it ends the probe as skipped."""
        if self.network and self.cni.chain.main:
            return self.cni.chain.main
        raise Done(skipped("the primary network's config cannot be seen from the node"))

    @property
    def bridge(self) -> Link | None:
        """The pods' bridge, if the config names one and it exists."""
        return self.host.link(self.cni.bridge) if self.cni.bridge else None

    @property
    def bridge_or_default(self) -> str:
        """Names the pods' bridge for a per-interface sysctl, or `default`, which new interfaces inherit."""
        return self.cni.bridge if self.cni.bridge and self.bridge else "default"

    @property
    def timeout(self) -> float:
        return float(self.probe.timeout if self.probe and self.probe.timeout else DEFAULT_TIMEOUT)

    @property
    def pace(self) -> Pace:
        if self.probe and self.probe.interval:
            return Pace.every(float(self.probe.interval))
        # A daemon that is down is asked again sooner, because a starting node is waiting for it.
        usual = min(DEFAULT_INTERVAL, float(self.settings.timing.resync))
        return Pace(min(1.0, usual), usual, min(3.0, usual))

    def about(self, call: Call | None) -> "Context":
        return replace(self, call=call)

    def of_family(self, addresses: Iterable[str]) -> list[str]:
        return [address for address in addresses if family_of(address) == self.family]

    def held_addresses(self) -> list[Address]:
        """Lists the addresses in the Node's status that an interface of the host really holds."""
        node = self.host.node()
        return [address for ip in (node.addresses if node else ()) for address in self.host.holders(ip)]

    def is_pod_link(self, name: str) -> bool:
        patterns = [pattern for profile, _ in self.profiles for pattern in profile.pod_links]
        return name == self.cni.bridge or any(fnmatchcase(name, pattern) for pattern in patterns)

    def serving_peers(self) -> list[Node]:
        """The sampled peers that are up and have a pod network, however lately they joined."""
        return [peer for peer in self.host.peers() or () if peer.serves_pods]

    def counted_peers(self) -> list[Node]:
        """Lists the sampled peers that this node ought to reach by now.

        A peer that has just joined is left out until it has been seen to be routed.
        """
        return [
            peer
            for peer in self.serving_peers()
            if not self._has_just_joined(peer)
            or self.host.has_seen_working(Subject.PEER, self._key_since_ready(peer))
        ]

    def remember_routed(self, peer: Node) -> None:
        """Records that a newly joined peer has been routed, so that a later loss of its route counts."""
        if self._has_just_joined(peer):
            self.host.remember(Subject.PEER, self._key_since_ready(peer))

    def _has_just_joined(self, peer: Node) -> bool:
        moment = peer.ready_since + TIME_TO_BE_ROUTED
        return bool(peer.ready_since) and not if_recorded(lambda: self.host.server_reached(moment), True)

    def _key_since_ready(self, peer: Node) -> str:
        """Returns the key under which the agent remembers that it has seen a route to this peer's pods.

        The key holds the time at which the peer became Ready, so a rebooted peer gets time to be routed
        again.
        """
        return f"{peer.ready_since:.0f} {peer.name} IPv{self.family}"

    def is_silent(self, peer: Node) -> bool:
        """Whether a peer on the node's subnet ignores ARP, as a dead node does before its Node is NotReady.

        Call this only for a peer whose route looks lost, because the call makes the probe run again on each
        neighbour event of the uplink.
        """

        def unanswered(ip: str) -> bool:
            hops = self.host.route(ip).live_hops
            return any(not hop.gateway and self.host.unanswered(ip, hop.link) for hop in hops)

        return if_recorded(lambda: any(map(unanswered, self.of_family(peer.addresses)[:1])), False)

    def without_peers(self, message: str, **evidence: object) -> Result:
        """Gives the result of a probe that found no peer to judge. It passes only if the cluster has none."""
        if len(self.counted_peers()) < len(self.serving_peers()):
            message = "no sampled peer can be judged, until those that have just joined are routed"
        elif self.host.saw_all_peers():
            return passed(message, **evidence)
        else:
            message = "no sampled peer can be judged, and the cluster may have others"
        shown = {"passedOver": [peer.name for peer in self.host.peers() or ()]}
        return Result(Grade.SKIPPED, NO_EVIDENCE, message, "", shown)

    def remember_visible(self, subject: Subject, name: str = "") -> None:
        """Records that something has worked from inside the agent's container, so no mount for it is missing.

        From then on its failure counts as the node's fault.
        """
        if self.host.confined():
            self.host.remember(subject, name)

    def is_visible(self, subject: Subject, name: str = "") -> bool:
        """Whether a failure of `subject` is the node's fault, and not that of the agent's missing mount."""
        return not self.host.confined() or self.host.has_seen_working(subject, name)

    def expand(self, text: str, peer: Node | None = None) -> str:
        return template.expand(text, lambda path: self.fact(path, peer))

    def address(self, text: str | None, peer: Node | None = None) -> str:
        """Expands an address, and drops its prefix length if it has one."""
        return self.expand(text or "", peer).partition("/")[0]

    def number(self, value: int | str | None) -> int | None:
        """Resolves a profile's number, which may be a ${fact}. Returns None if the fact is empty."""
        if not isinstance(value, str):
            return value
        if not (text := self.expand(value).strip()):
            return None
        if not (found := _NUMBER.fullmatch(text)):
            raise Done(PROBE_INVALID.unknown(f"{value} is not a whole number on this node"))
        return int(text, 16 if found["hex"] else 10)

    def patterns(self, patterns: Patterns) -> list[str]:
        return [self.expand(template.as_text(pattern)) for pattern in each(patterns)]

    def links(self, name: str) -> list[str]:
        """Lists the interfaces that match a name or glob, or just the name itself if none does."""
        name = self.expand(name)
        if not is_pattern(name):
            return [name]
        candidates = self.host.link_names(re.split(r"[*?\[]", name)[0])
        return sorted(entry for entry in candidates if fits(entry, [name])) or [name]

    def paths(self, path: str) -> list[str]:
        """Lists the files that match a glob in a path's last part, or just the path if none does."""
        path = self.expand(path)
        directory, name = posixpath.split(path)
        if not is_pattern(name) or self.host.stat(path):
            return [path]
        found = (entry for entry in self.host.listing(directory) or () if fits(entry, [name]))
        return [posixpath.join(directory, entry) for entry in found] or [path]

    def fact(self, path: str, peer: Node | None = None) -> str:
        value = self._value_of(path, peer)
        self.handled.note_fact(path, value)
        return value

    def _value_of(self, path: str, peer: Node | None) -> str:
        root, *rest = path_steps(path)
        if withheld := self.host.withheld():
            keys = [key.lower() for key in rest if not key.isdecimal()]
            if ".".join([root, *keys[-1:]] if root == "config" else keys[:2]) in withheld:
                raise Unreadable(NOT_RECORDED, f"the snapshot does not hold ${{{path}}}")
        if root == "config":
            call = self.call or self.cni.chain.main
            return template.descend(call.plugin.config if call else None, rest, gojson.get)
        if root == "network":
            network = self.call.network if self.call else self.cni.selection.network
            return str(getattr(network, rest[0], ""))
        if root in ("node", "peer"):
            return template.descend(self._node_facts(peer if root == "peer" else self.host.node()), rest)
        if root == "loopback":
            return "127.0.0.1" if 4 in self.cni.families else "[::1]"
        return f"ipv{self.family}"

    def _node_facts(self, node: Node | None) -> dict[str, Any]:
        if node is None:
            return {}
        return {
            "name": node.name,
            "ip": next(iter(self.of_family(node.addresses)), ""),
            "podCIDR": next(iter(self.of_family(node.pod_cidrs)), ""),
            "labels": node.labels,
            "annotations": node.annotations,
        }


def first_passing(names: list[str], judge: Callable[[str], Result]) -> Result:
    """Checks each interface or file that a glob matched. Returns the first pass, or else the first result."""
    results = []
    for name in names:
        try:
            results.append(judge(name))
        except Done as done:
            results.append(done.result)
        if results[-1].grade is Grade.PASS:
            return results[-1]
    return results[0]


def first_fault(faults: Iterator[Result]) -> Result | None:
    """Returns a probe's first fault, with the digests of its later failures added to the result's subject.

    A trial pod overrules a failure by its subject. So when a second fault appears behind one that was
    overruled, the subject changes, and the failure counts again.
    """
    first = next(faults, None)
    # The first fault is reported even if the search for further faults meets a pending or failed read.
    with contextlib.suppress(Pending, Unreadable):
        for later in faults:
            if first and later.grade is Grade.FAIL:
                first = msgspec.structs.replace(first, subject=(*(first.subject or ()), later.digest))
    return first


def if_recorded(read: Callable[[], T], otherwise: T) -> T:
    """Calls `read`, or returns `otherwise` when replaying an older snapshot that lacks that host read."""
    try:
        return read()
    except Unreadable as error:
        if error.reason != NOT_RECORDED:
            raise
        return otherwise


def address_in(text: str) -> str:
    """Picks an address in a range that is neither the network's nor the gateway's, for a route lookup."""
    network = parse_range(text)
    return str(network[min(2, network.num_addresses - 1)])
