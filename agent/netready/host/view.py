"""Declares every read of the host, as a method of the interface through which probes see the node.

To add a read, write its signature and its docstring here under `@read`. Then give each source a method of
the same name that answers it: live.py or a system's source.py for a real node, and replay/cases/ for a
described one.
"""

# A method under `@read` has no body of its own, because the decorator supplies one.
# mypy: disable-error-code=empty-body

import functools
import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from types import MethodType
from typing import Annotated, Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, cast, overload

import msgspec

from netready.host.config_maps import LabelledProfiles
from netready.host.conventions import Conventions
from netready.host.facts import (
    NO_CREDENTIALS,
    Address,
    Binary,
    BirdStatus,
    CiliumStatus,
    CniConfig,
    CredentialFiles,
    Exit,
    Failure,
    FileInfo,
    HnsNetworks,
    Link,
    Neighbour,
    Pace,
    Reply,
    Route,
    Rule,
    Storage,
    TcpPort,
)
from netready.host.memory import Memory, Subject
from netready.model import Attachment, Cluster, Declaration, Family, Json, Node, Result, Verdict
from netready.proof.reports import TrialView
from netready.proof.surveys import CanaryView

T = TypeVar("T")
P = ParamSpec("P")

# A key is the name of a read followed by its arguments. The cache and snapshots store answers by key.
Key = tuple[Any, ...]
_Scalar = str | int | float | bool | None
_Argument = _Scalar | tuple[_Scalar | tuple[_Scalar, ...], ...]
_KeyFromJson = Annotated[tuple[_Argument, ...], msgspec.Meta(min_length=1)]

# Nodes come and go for as long as an agent runs, so only this many peers are remembered.
_MOST_PEERS = 128


class Answers(Protocol):
    def ask(self, key: Key, pace: Pace | None = None) -> Any: ...
    def given(self, key: Key, default: T) -> T: ...


class Cache(Answers, Protocol):
    def derive(self, name: Hashable, work: Callable[[], T]) -> T: ...
    def put(self, key: Key, value: object) -> None: ...


@dataclass(eq=False)
class Read(Generic[P, T]):
    """Describes one read of the host. `host.link("eth0")` makes the read, and `Host.link` is its Read."""

    method: Callable[Concatenate[Any, P], T]
    # `given` is true if another part of the agent puts the answer in the cache, as it does for the Node
    # object.
    given: bool = False
    # With `has_default`, the decorated method's body gives the answer until the cache is given one.
    has_default: bool = False
    # `in_snapshot` is false if the answer may hold a secret. A snapshot then stores the result of the probe
    # that made the read, in place of the answer.
    in_snapshot: bool = True
    # A command or a daemon can give one bad answer by chance, so a read with `rerun` is repeated before its
    # failure taints the node.
    rerun: bool = False
    # A read with `may_hang` uses a file system, which may never answer, so hangs.py runs it in a thread.
    may_hang: bool = False
    # A read with a `pace` argument is slow, and is repeated in the background at that interval. If
    # `pace_in_key` is false, callers that ask for different paces share one cached answer.
    pace_in_key: bool = True

    def __post_init__(self) -> None:
        functools.update_wrapper(self, self.method)
        self.name = self.method.__name__
        self._signature = inspect.signature(self.method)
        self.answer_type = self._signature.return_annotation

    @property
    def public(self) -> bool:
        """Whether a vendor's Python probe may make this read."""
        return self.name in vars(Host)

    def key(self, *arguments: object) -> Key:
        return (self.name, *arguments)

    def __call__(self, host: "Host", /, *args: P.args, **kwargs: P.kwargs) -> T:
        call = self._signature.bind(host, *args, **kwargs)
        call.apply_defaults()
        pace = call.arguments.get("pace") if self.pace_in_key else call.arguments.pop("pace")
        _, *arguments = call.arguments.values()
        # A key must be hashable, so a dict is stored as its pairs.
        key = self.key(*(tuple(value.items()) if isinstance(value, dict) else value for value in arguments))
        if self.has_default:
            return host._cache.given(key, self.method(host, *args, **kwargs))
        return cast(T, host._cache.ask(key, pace))

    @overload
    def __get__(self, host: None, owner: type) -> Self: ...
    @overload
    def __get__(self, host: "Host", owner: type) -> Callable[P, T]: ...
    def __get__(self, host: "Host | None", owner: type) -> Any:
        return self if host is None else MethodType(self, host)


def read(**properties: bool) -> Callable[[Callable[Concatenate[Any, P], T]], Read[P, T]]:
    """Declares a read that a source answers. The properties are the fields of Read."""
    return lambda method: Read(method, **properties)


def given(**properties: bool) -> Callable[[Callable[Concatenate[Any, P], T]], Read[P, T]]:
    """Declares a fact that another part of the agent supplies. The method's body gives its default."""
    return read(given=True, has_default=True, **properties)


def read_of(key: Key) -> Read[..., Any]:
    return READS[key[0]]


def as_key(parts: object) -> Key:
    """Restores a key that has been through JSON, or raises a ValidationError if the parts make no key."""
    return cast(Key, msgspec.convert(parts, _KeyFromJson))


def encode_answer(answer: object) -> Json:
    """Turns an answer into JSON, for a snapshot or for another process."""
    return {"failure" if isinstance(answer, Failure) else "value": msgspec.to_builtins(answer)}


def decode_answer(key: Key, encoded: Json) -> object:
    if "failure" in encoded:
        return msgspec.convert(encoded["failure"], Failure)
    return msgspec.convert(encoded["value"], read_of(key).answer_type)


class Host:
    """Reads the node, and changes nothing. Paths are the host's. A method raises `Unreadable` where the
    agent cannot see, which makes the probe skipped or unknown: never a failure.
    """

    def __init__(self, cache: Answers) -> None:
        self._cache = cache

    @given()
    def node(self) -> Node | None:
        """This node's Node object; None without a cluster."""
        return None

    @given()
    def peers(self) -> tuple[Node, ...] | None:
        """A small sample of the other Nodes; None if it could not be read."""
        return None

    @read(given=True, in_snapshot=False)
    def cni_config(self) -> CniConfig | None:
        """The CNI config that the container runtime selects, or None if it has none that loads."""

    @read()
    def link(self, name: str) -> Link | None:
        """The link of exactly this name, or None."""

    @read()
    def link_names(self, prefix: str = "") -> tuple[str, ...]:
        """The names of the links that start with the prefix."""

    @read()
    def addresses(self, link: str) -> tuple[Address, ...]:
        """The addresses on a link. Empty if there is no such link."""

    @read()
    def holders(self, ip: str) -> tuple[Address, ...]:
        """Where this address is assigned on the node."""

    @read()
    def route(self, to: str, source: str = "", arriving_on: str = "") -> Route:
        """Asks the kernel where a packet would go: the node's own, or one that arrives on a link."""

    @read()
    def rules(self, family: Family) -> tuple[Rule, ...]:
        """The policy rules of a family, 4 or 6."""

    @read()
    def neighbour(self, ip: str, link: str) -> Neighbour | None:
        """The link's entry for this address, or None if it has none that is resolved."""

    @read()
    def fdb(self, mac: str, link: str) -> str | None:
        """The remote address to which a VXLAN link sends frames for this MAC."""

    @read()
    def sysctl(self, name: str) -> str | None:
        """A value under net, named with slashes: `net/ipv4/ip_forward`. None if there is no such sysctl."""

    @read(may_hang=True)
    def stat(self, path: str) -> FileInfo | None:
        """What is at a path, or None if nothing is."""

    @read(may_hang=True)
    def text(self, path: str) -> str | None:
        """The text of a regular file of up to 1 MiB, or None. Never read a secret with it: snapshots hold
        what it returns.
        """

    @read(may_hang=True)
    def listing(self, path: str) -> tuple[str, ...] | None:
        """The names in a directory, in byte order, without its sub-directories. None if there is no such
        directory.
        """


class AgentHost(Host):
    """Adds the reads that only the built-in probes may use. They are no part of the vendor API."""

    _cache: Cache

    def derive(self, name: Hashable, work: Callable[[], T]) -> T:
        """Returns the result of `work`, which runs again only after something that it read has changed."""
        return self._cache.derive(name, work)

    def offer_cni_config(self, config: CniConfig | Failure | None) -> None:
        """Stores the selected CNI config, so that a vendor's Python probe can read it with cni_config()."""
        self._cache.put(Host.cni_config.key(), config)

    def remember(self, subject: Subject, name: str = "") -> None:
        """Records that something was seen working. Some probes fail only for a thing that has once worked."""
        memory = self.memory().adding(subject, name).keeping_latest(Subject.PEER, _MOST_PEERS)
        self._cache.put(AgentHost.memory.key(), memory)

    def has_seen_working(self, subject: Subject, name: str = "") -> bool:
        return self.memory().has(subject, name)

    def node_labels(self) -> dict[str, str]:
        """Returns the Node's labels plus those that its operating system implies, to select its settings."""
        node = self.node()
        return (node.labels if node else {}) | self.conventions().labels

    @given()
    def conventions(self) -> Conventions:
        """Returns how paths are written and programs are run on the node's operating system."""
        return Conventions()

    @given()
    def sandbox_failed_at(self) -> float:
        """Returns when the controller last saw the kubelet fail to give a pod a network here, or 0."""
        return 0.0

    @given()
    def cluster(self) -> Cluster:
        """Returns what is known of the whole cluster, such as its Service ranges and API server addresses."""
        return Cluster()

    @given(in_snapshot=False)
    def withheld(self) -> frozenset[str]:
        """Returns the values that a snapshot has masked or left out, when a new profile is tried on it.

        They are named config.KEY, labels.KEY and annotations.KEY, in lower case. On a live node there are
        none.
        """
        return frozenset()

    @given()
    def saw_all_peers(self) -> bool:
        """Says whether the agent's sample of peers includes every other node that serves pods."""
        return True

    @given()
    def spare_peers(self) -> tuple[Node, ...]:
        """Returns a few Nodes beyond the agent's sample of peers, to check if the sample looks bad."""
        return ()

    @given()
    def confined(self) -> bool:
        """Says whether the agent sees only the host paths that are mounted into its container."""
        return False

    @given()
    def published(self, condition: str) -> Verdict | None:
        """Returns the status and reason that the Node now carries for one of netready's conditions."""
        return None

    @given()
    def memory(self) -> Memory:
        """Returns what the agent has seen working on this node."""
        return Memory()

    @read(pace_in_key=False)
    def reread_peers(self, lost: tuple[str, ...], pace: Pace) -> Reply:
        """Fetches the `lost` peers' Nodes again, as they may seem lost only because they have changed."""

    @given(in_snapshot=False)
    def labelled_profiles(self) -> LabelledProfiles:
        """Returns the profiles in the ConfigMaps that are labelled netready/profile=true."""
        return LabelledProfiles()

    @given()
    def has_canary(self) -> bool:
        """Says whether the agent is set up to have a canary, the pod that tests paths to other nodes."""
        return False

    @given()
    def canary(self) -> CanaryView:
        """Returns the latest results of the canary pod's connection tests."""
        return CanaryView("starting")

    @given()
    def has_trials(self) -> bool:
        """Says whether the agent is set up to start trial pods, which test that a new pod gets a network."""
        return False

    @given()
    def trial(self) -> TrialView:
        """Returns what this node's trial pods have shown so far, and the failures that they overruled."""
        return TrialView()

    @read(pace_in_key=False)
    def attachment(self, name: str, pace: Pace) -> Attachment:
        """Fetches the NetworkAttachmentDefinition of this name from the API server."""

    @read()
    def bridge_uplinks(self, bridge: str) -> tuple[str, ...]:
        """Returns the names of the bridge's ports that lead to no pod or virtual machine."""

    @read(may_hang=True)
    def virtual_functions(self) -> dict[str, int]:
        """Maps each link that supports SR-IOV to the number of its virtual functions that have a driver."""

    @read()
    def reached(self, moment: float) -> bool:
        """Says whether the node's clock has reached this time. The probe that asks runs again then."""

    @read()
    def server_reached(self, moment: float) -> bool:
        """Says whether the API server's clock, or without a cluster the node's, has reached this time."""

    @read()
    def port_count(self, bridge: str) -> int:
        """Counts the links that are ports of this bridge."""

    @read()
    def routes_out(self, link: str, family: Family, most: int) -> tuple[Route, ...]:
        """Returns up to `most` routes out of this link. It walks the routing tables, so prefer route()."""

    @read()
    def pod_address(self, link: str, family: Family) -> str:
        """Returns the address of a /32 or /128 route that leaves by a pod's link, or "" if there is none."""

    @read()
    def unanswered(self, ip: str, link: str) -> bool:
        """Says whether the kernel has sent ARP or NDP requests for this address, and has had no answer."""

    @read(may_hang=True)
    def storage(self, directory: str) -> Storage:
        """Says whether the node could write to this directory or file, and if not, why. It need not exist."""

    @read()
    def neighbour_entries(self, family: Family) -> int | None:
        """Counts the entries in the ARP or NDP table. It returns None if the kernel does not say."""

    @read(may_hang=True)
    def empty_files(self, directory: str) -> tuple[str, ...]:
        """Returns the names of the empty files in this directory."""

    @read(may_hang=True)
    def contains(self, path: str, wanted: str) -> bool:
        """Says whether a file holds the wanted text. Unlike text(), it keeps the file out of snapshots."""

    @read(may_hang=True)
    def binary(self, path: str) -> Binary | None:
        """Says what kind of program a file is and whether it can run here. A missing file gives None."""

    @read(may_hang=True)
    def token_expiry(self, kubeconfig: str) -> float | None:
        """Returns when the last bearer token in a kubeconfig expires, or None if that will not happen."""

    @read(may_hang=True)
    def toml(
        self, path: str, tables: tuple[tuple[str, ...], ...], keys: tuple[str, ...]
    ) -> dict[str, Any] | None:
        """Returns the values of `keys` in the given tables of a TOML file. A missing file gives None."""

    @read(may_hang=True)
    def toml_remains(
        self, path: str, tables: tuple[tuple[str, ...], ...], keys: tuple[str, ...]
    ) -> dict[str, Any] | None:
        """Returns the values that `keys` have in those tables of a damaged TOML file that still parse."""

    @read(in_snapshot=False, may_hang=True)
    def own_listing(self, path: str) -> tuple[str, ...] | None:
        """Lists a directory in the agent's own container, such as a mounted ConfigMap."""

    @read(in_snapshot=False, may_hang=True)
    def own_text(self, path: str) -> str | None:
        """Reads a file in the agent's own container, such as its config, and not on the host."""

    @read(in_snapshot=False, rerun=True)
    def connect(
        self, path: str, host: str, port: int, seconds: float, pace: Pace, grpc: bool = False
    ) -> Reply:
        """Connects to the unix socket at `path`, or to the host and port if `path` is empty."""

    @read(in_snapshot=False, rerun=True)
    def listening(self, file_name: str, pace: Pace) -> Reply:
        """Says whether the kernel lists a unix socket of this name, in any directory, as listening."""

    @read(in_snapshot=False, rerun=True)
    def http(
        self,
        url: str,
        path: str,
        headers: dict[str, str],
        insecure: bool,
        seconds: float,
        pace: Pace,
        credentials: CredentialFiles = NO_CREDENTIALS,
    ) -> Reply:
        """Sends a GET request, through the unix socket at `path` if one is given."""

    @read(in_snapshot=False, rerun=True)
    def grpc_health(
        self,
        path: str,
        host: str,
        port: int,
        service: str,
        tls: bool,
        insecure: bool,
        seconds: float,
        pace: Pace,
        credentials: CredentialFiles,
    ) -> Reply:
        """Calls gRPC's health service on the unix socket at `path`, or else on the host and port."""

    @read(rerun=True)
    def bird_status(self, path: str, seconds: float, pace: Pace) -> BirdStatus:
        """Asks BIRD on its control socket for the state of its BGP sessions."""

    @read(rerun=True)
    def tcp_port(self, port: int, family: Family, pace: Pace) -> TcpPort:
        """Says whether a socket listens on this TCP port, and whether a connection uses the port."""

    @read(rerun=True)
    def cilium_status(self, path: str, seconds: float, pace: Pace) -> CiliumStatus:
        """Asks Cilium's agent on its API socket for its status."""

    @read(rerun=True)
    def hns_networks(self, seconds: float, pace: Pace) -> HnsNetworks:
        """Asks Windows' Host Networking Service for its networks."""

    @read(in_snapshot=False, rerun=True)
    def execute(self, command: tuple[str, ...], env: dict[str, str], seconds: float, pace: Pace) -> Exit:
        """Runs the command of an exec probe."""

    @read(rerun=True, pace_in_key=False)
    def call_plugin(
        self, path: str, stamp: str, verb: str, bin_dirs: tuple[str, ...], stdin: str, pace: Pace
    ) -> Exit:
        """Runs a CNI plugin's VERSION or STATUS. `stamp` changes with the binary, and forces a new run."""

    @read(pace_in_key=False)
    def python_plugin(self, plugin: str, pace: Pace) -> tuple[Declaration, ...]:
        """Loads a vendor's Python plugin, and lists the probes that it declares."""

    @read(in_snapshot=False, rerun=True, pace_in_key=False)
    def python_probe(self, plugin: str, name: str, seconds: float, pace: Pace) -> Result:
        """Runs one probe of a vendor's Python plugin."""

    @read()
    def poll(self, pace: Pace) -> bool:
        """Makes the cache repeat, at this pace, every read for whose changes the kernel sends no event."""


READS: dict[str, Read[..., Any]] = dict(
    inspect.getmembers(AgentHost, lambda member: isinstance(member, Read))
)
# Only the running agent knows what its canary and trial pods have seen, so `netready check` and `netready
# snapshot` ask it for the answers to these reads.
FROM_PODS: tuple[Read[..., Any], ...] = (
    AgentHost.has_canary,
    AgentHost.canary,
    AgentHost.has_trials,
    AgentHost.trial,
)
