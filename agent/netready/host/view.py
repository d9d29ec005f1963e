"""The one narrow interface through which probes see the node."""

from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar, cast

from netready.host import reads
from netready.host.config_maps import LabelledProfiles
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
from netready.host.reads import Key, Read
from netready.model import Attachment, Cluster, Declaration, Family, Node, Result, Verdict
from netready.proof.reports import CanaryView, TrialView

T = TypeVar("T")

# Many samples' worth. Nodes come and go for as long as an agent runs.
_MOST_PEERS = 128


class Reads(Protocol):
    def ask(self, key: Key, pace: Pace | None = None) -> Any: ...
    def given(self, key: Key, default: T) -> T: ...


class Cache(Reads, Protocol):
    def derive(self, name: Hashable, work: Callable[[], T]) -> T: ...
    def put(self, key: Key, value: object) -> None: ...


class Host:
    """Reads the node, and changes nothing. Paths are the host's. A method raises `Unreadable` where the
    agent cannot see, which makes the probe skipped or unknown: never a failure.
    """

    def __init__(self, cache: Reads) -> None:
        self._cache = cache

    def _ask(self, read: Read[T], *arguments: object, pace: Pace | None = None) -> T:
        return cast(T, self._cache.ask(read.key(*arguments), pace))

    def _given(self, read: Read[T], *arguments: object, default: T) -> T:
        return self._cache.given(read.key(*arguments), default)

    def node(self) -> Node | None:
        """This node's Node object; None without a cluster."""
        return self._given(reads.NODE, default=None)

    def peers(self) -> tuple[Node, ...] | None:
        """A small sample of the other Nodes; None if it could not be read."""
        return self._given(reads.PEERS, default=None)

    def cni_config(self) -> CniConfig | None:
        """The CNI config that the container runtime selects, or None if it has none that loads."""
        return self._ask(reads.CNI_CONFIG)

    def link(self, name: str) -> Link | None:
        """The link of exactly this name, or None."""
        return self._ask(reads.LINK, name)

    def link_names(self, prefix: str = "") -> tuple[str, ...]:
        """The names of the links that start with the prefix."""
        return self._ask(reads.LINK_NAMES, prefix)

    def addresses(self, link: str) -> tuple[Address, ...]:
        """The addresses on a link. Empty if there is no such link."""
        return self._ask(reads.ADDRESSES, link)

    def holders(self, ip: str) -> tuple[Address, ...]:
        """Where this address is assigned on the node."""
        return self._ask(reads.HOLDERS, ip)

    def route(self, to: str, source: str = "", arriving_on: str = "") -> Route:
        """Asks the kernel where a packet would go: the node's own, or one that arrives on a link."""
        return self._ask(reads.ROUTE, to, source, arriving_on)

    def rules(self, family: Family) -> tuple[Rule, ...]:
        """The policy rules of a family, 4 or 6."""
        return self._ask(reads.RULES, family)

    def neighbour(self, ip: str, link: str) -> Neighbour | None:
        """The link's entry for this address, or None if it has none that is resolved."""
        return self._ask(reads.NEIGHBOUR, ip, link)

    def fdb(self, mac: str, link: str) -> str | None:
        """The remote address to which a VXLAN link sends frames for this MAC."""
        return self._ask(reads.FDB, mac, link)

    def sysctl(self, name: str) -> str | None:
        """A value under net, named with slashes: `net/ipv4/ip_forward`. None if there is no such sysctl."""
        return self._ask(reads.SYSCTL, name)

    def stat(self, path: str) -> FileInfo | None:
        """What is at a path, or None if nothing is."""
        return self._ask(reads.STAT, path)

    def text(self, path: str) -> str | None:
        """The text of a regular file of up to 1 MiB, or None. Never read a secret with it: snapshots hold
        what it returns.
        """
        return self._ask(reads.TEXT, path)

    def listing(self, path: str) -> tuple[str, ...] | None:
        """The names in a directory, in byte order, without its sub-directories. None if there is no such
        directory.
        """
        return self._ask(reads.LISTING, path)


class AgentHost(Host):
    """What the built-in probes use besides. It is no part of the vendor API."""

    _cache: Cache

    def derive(self, name: Hashable, work: Callable[[], T]) -> T:
        return self._cache.derive(name, work)

    def cluster(self) -> Cluster:
        return self._given(reads.CLUSTER, default=Cluster())

    def withheld(self) -> frozenset[str]:
        """Empty unless a new profile is tried on a snapshot."""
        return self._given(reads.WITHHELD, default=frozenset[str]())

    def saw_all_peers(self) -> bool:
        """Whether the cluster has no Ready node that the search for peers() could have missed."""
        return self._given(reads.SAW_ALL_PEERS, default=True)

    def confined(self) -> bool:
        """Whether only some host paths are mounted, as in the DaemonSet."""
        return self._given(reads.CONFINED, default=False)

    def published(self, condition: str) -> Verdict | None:
        """The status and reason that the Node carries for one of our conditions."""
        return self._given(reads.PUBLISHED, condition, default=None)

    def offer_cni_config(self, config: CniConfig | Failure | None) -> None:
        """Supplies the answer of cni_config(), which a layer above this one works out."""
        self._cache.put(reads.CNI_CONFIG.key(), config)

    def remember(self, subject: Subject, name: str = "") -> None:
        """Notes that this was seen working, so that its failure can be believed later."""
        self._cache.put(
            reads.MEMORY.key(), self.memory().adding(subject, name).keeping_latest(Subject.PEER, _MOST_PEERS)
        )

    def has_seen_working(self, subject: Subject, name: str = "") -> bool:
        return self.memory().has(subject, name)

    def memory(self) -> Memory:
        return self._given(reads.MEMORY, default=Memory())

    def reread_peers(self, lost: tuple[str, ...], pace: Pace) -> Reply:
        """Reads the peers from the API server again. Each new set of `lost` names starts a new read."""
        return self._ask(reads.REREAD_PEERS, lost, pace=pace)

    def further_peers(self, pace: Pace) -> tuple[Node, ...] | None:
        """A fixed number of Nodes from beyond the sample; None if they could not be read."""
        return self._ask(reads.FURTHER_PEERS, pace=pace)

    def labelled_profiles(self) -> LabelledProfiles:
        return self._given(reads.LABELLED_PROFILES, default=LabelledProfiles())

    def has_canary(self) -> bool:
        return self._given(reads.HAS_CANARY, default=False)

    def canary(self) -> CanaryView:
        return self._given(reads.CANARY, default=CanaryView("starting"))

    def has_trials(self) -> bool:
        return self._given(reads.HAS_TRIALS, default=False)

    def trial(self) -> TrialView:
        return self._given(reads.TRIAL, default=TrialView())

    def attachment(self, name: str, pace: Pace) -> Attachment:
        return self._ask(reads.ATTACHMENT, name, pace=pace)

    def bridge_uplinks(self, bridge: str) -> tuple[str, ...]:
        """The bridge's ports that lead to no pod or virtual machine."""
        return self._ask(reads.BRIDGE_UPLINKS, bridge)

    def virtual_functions(self) -> dict[str, int]:
        """For each link that can have SR-IOV functions, how many of them have a driver."""
        return self._ask(reads.VIRTUAL_FUNCTIONS)

    def reached(self, moment: float) -> bool:
        """Whether the clock has reached this time. The probe runs again when it does."""
        return self._ask(reads.REACHED, moment)

    def server_reached(self, moment: float) -> bool:
        """Like reached(), by the API server's clock. Without a cluster, that is the local one."""
        return self._ask(reads.SERVER_REACHED, moment)

    def port_count(self, bridge: str) -> int:
        return self._ask(reads.PORT_COUNT, bridge)

    def routes_out(self, link: str, family: Family, most: int) -> tuple[Route, ...]:
        """Some routes that leave by this link. It walks the tables, so prefer route()."""
        return self._ask(reads.ROUTES_OUT, link, family, most)

    def pod_address(self, link: str, family: Family) -> str:
        """A single address that is routed out of this link. Empty if none is."""
        return self._ask(reads.POD_ADDRESS, link, family)

    def unanswered(self, ip: str, link: str) -> bool:
        """Whether the kernel has asked for this neighbour, and has had no answer."""
        return self._ask(reads.UNANSWERED, ip, link)

    def storage(self, directory: str) -> Storage:
        """Whether the node could make a file there. The directory need not exist yet."""
        return self._ask(reads.STORAGE, directory)

    def neighbour_entries(self, family: Family) -> int | None:
        return self._ask(reads.NEIGHBOUR_ENTRIES, family)

    def empty_files(self, directory: str) -> tuple[str, ...]:
        return self._ask(reads.EMPTY_FILES, directory)

    def contains(self, path: str, wanted: str) -> bool:
        return self._ask(reads.CONTAINS, path, wanted)

    def binary(self, path: str) -> Binary | None:
        return self._ask(reads.BINARY, path)

    def token_expiry(self, kubeconfig: str) -> float | None:
        return self._ask(reads.TOKEN_EXPIRY, kubeconfig)

    def toml(
        self, path: str, tables: tuple[tuple[str, ...], ...], keys: tuple[str, ...]
    ) -> dict[str, Any] | None:
        return self._ask(reads.TOML, path, tables, keys)

    def toml_remains(
        self, path: str, tables: tuple[tuple[str, ...], ...], keys: tuple[str, ...]
    ) -> dict[str, Any] | None:
        """Like toml(), from those tables of a damaged file that can still be parsed."""
        return self._ask(reads.TOML_REMAINS, path, tables, keys)

    def own_listing(self, path: str) -> tuple[str, ...] | None:
        """Like listing(), in this process's own file system."""
        return self._ask(reads.OWN_LISTING, path)

    def own_text(self, path: str) -> str | None:
        return self._ask(reads.OWN_TEXT, path)

    def connect(
        self, path: str, host: str, port: int, seconds: float, pace: Pace, grpc: bool = False
    ) -> Reply:
        return self._ask(reads.CONNECT, path, host, port, seconds, pace, grpc, pace=pace)

    def listening(self, file_name: str, pace: Pace) -> Reply:
        """Whether the kernel lists a unix socket of this name, in any directory, as listening."""
        return self._ask(reads.LISTENING, file_name, pace, pace=pace)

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
        pairs = tuple(headers.items())
        return self._ask(reads.HTTP, url, path, pairs, insecure, seconds, pace, credentials, pace=pace)

    def grpc_health(
        self,
        target: tuple[str, str, int],
        service: str,
        tls: bool,
        insecure: bool,
        seconds: float,
        pace: Pace,
        credentials: CredentialFiles,
    ) -> Reply:
        """`target` is a socket's path, or else a host and a port."""
        return self._ask(
            reads.GRPC_HEALTH, *target, service, tls, insecure, seconds, pace, credentials, pace=pace
        )

    def bird_status(self, path: str, seconds: float, pace: Pace) -> BirdStatus:
        return self._ask(reads.BIRD_STATUS, path, seconds, pace, pace=pace)

    def tcp_port(self, port: int, family: Family, pace: Pace) -> TcpPort:
        return self._ask(reads.TCP_PORT, port, family, pace, pace=pace)

    def cilium_status(self, path: str, seconds: float, pace: Pace) -> CiliumStatus:
        return self._ask(reads.CILIUM_STATUS, path, seconds, pace, pace=pace)

    def execute(self, command: tuple[str, ...], env: dict[str, str], seconds: float, pace: Pace) -> Exit:
        return self._ask(reads.EXECUTE, command, tuple(env.items()), seconds, pace, pace=pace)

    def call_plugin(
        self, path: str, stamp: str, verb: str, bin_dirs: tuple[str, ...], stdin: str, pace: Pace
    ) -> Exit:
        """Runs a CNI binary. It is run again when its `stamp` changes."""
        return self._ask(reads.CALL_PLUGIN, path, stamp, verb, bin_dirs, stdin, pace=pace)

    def python_plugin(self, plugin: str, pace: Pace) -> tuple[Declaration, ...]:
        return self._ask(reads.PYTHON_PLUGIN, plugin, pace=pace)

    def python_probe(self, plugin: str, name: str, seconds: float, pace: Pace) -> Result:
        return self._ask(reads.PYTHON_PROBE, plugin, name, seconds, pace=pace)

    def poll(self, pace: Pace) -> bool:
        """Repeats at this pace the reads for which the kernel sends no event."""
        return self._ask(reads.POLL, pace, pace=pace)
