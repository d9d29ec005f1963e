"""Declares every read of the host, as a method of the interface through which probes see the node.

To add a read, write its signature and its docstring here under `@read`. Then give each source a method of
the same name that answers it: live.py or a system's source.py for a real node, and replay/cases/ for a
described one.
"""

# The decorator supplies the body of a read.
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
    """A declared read. `host.link("eth0")` makes the read, and `Host.link` is this description of it."""

    method: Callable[Concatenate[Any, P], T]
    # Another part of the agent puts the answer in the cache, so the machine is never asked.
    given: bool = False
    # The method's own body gives the answer for as long as the cache has none.
    has_default: bool = False
    # A snapshot leaves out an answer that may hold a secret, and stores the probe's result in its place.
    in_snapshot: bool = True
    # A command or a daemon can give one bad answer by chance, so such a read is repeated before a taint.
    rerun: bool = False
    # The read asks a file system, which may never answer, so it runs under the guard of hangs.py.
    may_hang: bool = False
    # A read with a `pace` argument is slow, and is repeated in the background. If the pace is left out of
    # the key, callers with different paces share one run.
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
    """The further reads that the built-in probes use. They are no part of the vendor API."""

    _cache: Cache

    def derive(self, name: Hashable, work: Callable[[], T]) -> T:
        """Returns the result of `work`, which runs again only after something that it read has changed."""
        return self._cache.derive(name, work)

    def offer_cni_config(self, config: CniConfig | Failure | None) -> None:
        """Supplies the answer of cni_config(), which a layer above this one works out."""
        self._cache.put(Host.cni_config.key(), config)

    def remember(self, subject: Subject, name: str = "") -> None:
        """Notes that the subject was seen working, so that its failure can be believed later."""
        memory = self.memory().adding(subject, name).keeping_latest(Subject.PEER, _MOST_PEERS)
        self._cache.put(AgentHost.memory.key(), memory)

    def has_seen_working(self, subject: Subject, name: str = "") -> bool:
        return self.memory().has(subject, name)

    def node_labels(self) -> dict[str, str]:
        """The labels by which the node's settings are chosen."""
        node = self.node()
        return (node.labels if node else {}) | self.conventions().labels

    @given()
    def conventions(self) -> Conventions:
        """How things are named and run on the node's operating system."""
        return Conventions()

    @given()
    def sandbox_failed_at(self) -> float:
        """When the controller last saw the kubelet fail to give a pod a network here, or 0."""
        return 0.0

    @given()
    def cluster(self) -> Cluster:
        """What the API server has told of the cluster as a whole."""
        return Cluster()

    @given(in_snapshot=False)
    def withheld(self) -> frozenset[str]:
        """What a snapshot has masked or left out, as config.KEY, labels.KEY and annotations.KEY in lower
        case. The set is empty unless a new profile is tried on a snapshot.
        """
        return frozenset()

    @given()
    def saw_all_peers(self) -> bool:
        """Whether peers() holds every other node that serves pods."""
        return True

    @given()
    def spare_peers(self) -> tuple[Node, ...]:
        """A few peers from beyond the sample, for a second opinion."""
        return ()

    @given()
    def confined(self) -> bool:
        """Whether only some host paths are mounted, as in the DaemonSet."""
        return False

    @given()
    def published(self, condition: str) -> Verdict | None:
        """The status and reason that the Node carries for one of our conditions."""
        return None

    @given()
    def memory(self) -> Memory:
        """What the agent has seen working on this node."""
        return Memory()

    @read(pace_in_key=False)
    def reread_peers(self, lost: tuple[str, ...], pace: Pace) -> Reply:
        """Reads the `lost` peers from the API server again. Each new set of names starts a new read."""

    @given(in_snapshot=False)
    def labelled_profiles(self) -> LabelledProfiles:
        """The profiles that labelled ConfigMaps hold."""
        return LabelledProfiles()

    @given()
    def has_canary(self) -> bool:
        """Whether the agent is set up to have a canary pod."""
        return False

    @given()
    def canary(self) -> CanaryView:
        """What the canary pod last reported."""
        return CanaryView("starting")

    @given()
    def has_trials(self) -> bool:
        """Whether the agent is set up to start trial pods."""
        return False

    @given()
    def trial(self) -> TrialView:
        """What the trial pods have shown so far."""
        return TrialView()

    @read(pace_in_key=False)
    def attachment(self, name: str, pace: Pace) -> Attachment:
        """The NetworkAttachmentDefinition of this name, from the API server."""

    @read()
    def bridge_uplinks(self, bridge: str) -> tuple[str, ...]:
        """The bridge's ports that lead to no pod or virtual machine."""

    @read(may_hang=True)
    def virtual_functions(self) -> dict[str, int]:
        """For each link that can have SR-IOV functions, how many of them have a driver."""

    @read()
    def reached(self, moment: float) -> bool:
        """Whether the clock has reached this time. The probe runs again when that time comes."""

    @read()
    def server_reached(self, moment: float) -> bool:
        """Like reached(), but by the API server's clock. Without a cluster the local clock is used."""

    @read()
    def port_count(self, bridge: str) -> int:
        """How many links are ports of this bridge."""

    @read()
    def routes_out(self, link: str, family: Family, most: int) -> tuple[Route, ...]:
        """Some routes that leave by this link. This walks the routing tables, so prefer route()."""

    @read()
    def pod_address(self, link: str, family: Family) -> str:
        """A single address that is routed out of this link. Empty if none is."""

    @read()
    def unanswered(self, ip: str, link: str) -> bool:
        """Whether the kernel has asked for this neighbour, and has had no answer."""

    @read(may_hang=True)
    def storage(self, directory: str) -> Storage:
        """Whether the node could make a file in this directory, which need not exist yet, or rewrite this
        file.
        """

    @read()
    def neighbour_entries(self, family: Family) -> int | None:
        """How many entries the ARP or NDP table has, or None if the kernel does not say."""

    @read(may_hang=True)
    def empty_files(self, directory: str) -> tuple[str, ...]:
        """The names of the files in this directory that have no content."""

    @read(may_hang=True)
    def contains(self, path: str, wanted: str) -> bool:
        """Whether the file holds this text. Unlike text(), this keeps the file out of snapshots."""

    @read(may_hang=True)
    def binary(self, path: str) -> Binary | None:
        """What kind of program a file is and whether it can run here, or None if there is no such file."""

    @read(may_hang=True)
    def token_expiry(self, kubeconfig: str) -> float | None:
        """When the last bearer token in this kubeconfig expires, or None if that will not happen."""

    @read(may_hang=True)
    def toml(
        self, path: str, tables: tuple[tuple[str, ...], ...], keys: tuple[str, ...]
    ) -> dict[str, Any] | None:
        """The named keys of the named tables in a TOML file, or None if there is no such file."""

    @read(may_hang=True)
    def toml_remains(
        self, path: str, tables: tuple[tuple[str, ...], ...], keys: tuple[str, ...]
    ) -> dict[str, Any] | None:
        """Like toml(), from those tables of a damaged file that can still be parsed."""

    @read(in_snapshot=False, may_hang=True)
    def own_listing(self, path: str) -> tuple[str, ...] | None:
        """Like listing(), in this process's own file system."""

    @read(in_snapshot=False, may_hang=True)
    def own_text(self, path: str) -> str | None:
        """Like text(), in this process's own file system."""

    @read(in_snapshot=False, rerun=True)
    def connect(
        self, path: str, host: str, port: int, seconds: float, pace: Pace, grpc: bool = False
    ) -> Reply:
        """Connects to the unix socket at `path`, or to the host and port if `path` is empty."""

    @read(in_snapshot=False, rerun=True)
    def listening(self, file_name: str, pace: Pace) -> Reply:
        """Whether the kernel lists a unix socket of this name, in any directory, as listening."""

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
        """Whether a socket listens on this TCP port, and whether a connection uses the port."""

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
        """Runs a CNI binary. The binary is run again when its `stamp` changes."""

    @read(pace_in_key=False)
    def python_plugin(self, plugin: str, pace: Pace) -> tuple[Declaration, ...]:
        """Loads a vendor's Python plugin, and lists the probes that it declares."""

    @read(in_snapshot=False, rerun=True, pace_in_key=False)
    def python_probe(self, plugin: str, name: str, seconds: float, pace: Pace) -> Result:
        """Runs one probe of a vendor's Python plugin."""

    @read()
    def poll(self, pace: Pace) -> bool:
        """Repeats at this pace the reads for which the kernel sends no event."""


READS: dict[str, Read[..., Any]] = dict(
    inspect.getmembers(AgentHost, lambda member: isinstance(member, Read))
)
# Only the running agent can know these answers, so `check` and `snapshot` ask it for them.
FROM_PODS: tuple[Read[..., Any], ...] = (
    AgentHost.has_canary,
    AgentHost.canary,
    AgentHost.has_trials,
    AgentHost.trial,
)
