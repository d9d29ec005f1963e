"""The one narrow interface through which probes see the node."""

from collections.abc import Callable, Hashable
from typing import Any, Protocol, TypeVar, cast

from netready.canary.report import View
from netready.host.facts import Address, Binary, Exit, FileInfo, Link, Neighbour, Pace, Reply, Route, Rule
from netready.model import Attachment, Cluster, Declaration, Family, Node, Result, Verdict

T = TypeVar("T")


class Reads(Protocol):
    def ask(self, key: tuple[Any, ...], pace: Pace | None = None) -> Any: ...
    def given(self, key: tuple[Any, ...], default: T) -> T: ...


class Remembers(Reads, Protocol):
    def derive(self, name: Hashable, work: Callable[[], T]) -> T: ...
    def put(self, key: tuple[Any, ...], value: object) -> None: ...


class Host:
    """Reads the node. Nothing here changes it.

    Paths are the host's. A method raises Unreadable where the agent cannot see, which makes the
    probe skipped or unknown: never a failure.
    """

    def __init__(self, memo: Reads) -> None:
        self._memo = memo

    def node(self) -> Node | None:
        """This node's Node object; None without a cluster."""
        return self._memo.given(("node",), None)

    def peers(self) -> tuple[Node, ...] | None:
        """A small sample of the other Nodes; None if it could not be read."""
        return self._memo.given(("peers",), None)

    def link(self, name: str) -> Link | None:
        return cast(Link | None, self._memo.ask(("link", name)))

    def link_names(self, prefix: str = "") -> tuple[str, ...]:
        return cast(tuple[str, ...], self._memo.ask(("link_names", prefix)))

    def addresses(self, link: str) -> tuple[Address, ...]:
        return cast(tuple[Address, ...], self._memo.ask(("addresses", link)))

    def holders(self, ip: str) -> tuple[Address, ...]:
        """Where this address is assigned on the node."""
        return cast(tuple[Address, ...], self._memo.ask(("holders", ip)))

    def route(self, to: str, source: str = "", arriving_on: str = "") -> Route:
        """Asks the kernel where a packet would go: the node's own, or one that arrives on a link."""
        return cast(Route, self._memo.ask(("route", to, source, arriving_on)))

    def rules(self, family: Family) -> tuple[Rule, ...]:
        return cast(tuple[Rule, ...], self._memo.ask(("rules", family)))

    def neighbour(self, ip: str, link: str) -> Neighbour | None:
        return cast(Neighbour | None, self._memo.ask(("neighbour", ip, link)))

    def fdb(self, mac: str, link: str) -> str | None:
        """The remote address to which a VXLAN link sends frames for this MAC."""
        return cast(str | None, self._memo.ask(("fdb", mac, link)))

    def sysctl(self, name: str) -> str | None:
        """A value under net, named with slashes: net/ipv4/ip_forward."""
        return cast(str | None, self._memo.ask(("sysctl", name)))

    def stat(self, path: str) -> FileInfo | None:
        return cast(FileInfo | None, self._memo.ask(("stat", path)))

    def text(self, path: str) -> str | None:
        """A regular file of up to 1 MiB. Never read a secret with it: snapshots hold what it returns."""
        return cast(str | None, self._memo.ask(("text", path)))

    def listing(self, path: str) -> tuple[str, ...] | None:
        """The names in a directory, in byte order, without its sub-directories."""
        return cast(tuple[str, ...] | None, self._memo.ask(("listing", path)))


class AgentHost(Host):
    """What the built-in probes use besides. It is no part of the vendor API."""

    _memo: Remembers

    def derive(self, name: Hashable, work: Callable[[], T]) -> T:
        return self._memo.derive(name, work)

    def cluster(self) -> Cluster:
        return self._memo.given(("cluster",), Cluster())

    def confined(self) -> bool:
        """Whether only some host paths are mounted, as in the DaemonSet."""
        return self._memo.given(("confined",), False)

    def published(self, condition: str) -> Verdict | None:
        """The status and reason that the Node carries for one of our conditions."""
        return self._memo.given(("published", condition), None)

    def remember(self, subject: str) -> None:
        """Notes that something was seen to work from here, so that its failure can be believed later."""
        self._memo.put(("remembered", subject), True)

    def remembered(self, subject: str) -> bool:
        return self._memo.given(("remembered", subject), False)

    def reread_peers(self, lost: tuple[str, ...], pace: Pace) -> Reply:
        """Brings peers() up to date, once these peers have been found to be lost."""
        return cast(Reply, self._memo.ask(("reread_peers", lost), pace))

    def has_canary(self) -> bool:
        return self._memo.given(("has_canary",), False)

    def canary(self) -> View:
        return self._memo.given(("canary",), View("starting"))

    def attachment(self, name: str, pace: Pace) -> Attachment:
        return cast(Attachment, self._memo.ask(("attachment", name), pace))

    def bridge_uplinks(self, bridge: str) -> tuple[str, ...]:
        """The bridge's ports that lead to no pod or virtual machine."""
        return cast(tuple[str, ...], self._memo.ask(("bridge_uplinks", bridge)))

    def virtual_functions(self) -> dict[str, int]:
        """For each link that can have SR-IOV functions, how many of them have a driver."""
        return cast(dict[str, int], self._memo.ask(("virtual_functions",)))

    def reached(self, moment: float) -> bool:
        """Whether the clock has reached this time. The probe runs again when it does."""
        return cast(bool, self._memo.ask(("reached", moment)))

    def port_count(self, bridge: str) -> int:
        return cast(int, self._memo.ask(("port_count", bridge)))

    def routes_out(self, link: str, family: Family, most: int) -> tuple[Route, ...]:
        """Some routes that leave by this link. It walks the tables, so prefer route()."""
        return cast(tuple[Route, ...], self._memo.ask(("routes_out", link, family, most)))

    def pod_address(self, link: str, family: Family) -> str:
        """A single address that is routed out of this link. Empty if none is."""
        return cast(str, self._memo.ask(("pod_address", link, family)))

    def neighbour_entries(self, family: Family) -> int | None:
        return cast(int | None, self._memo.ask(("neighbour_entries", family)))

    def empty_files(self, directory: str) -> tuple[str, ...]:
        return cast(tuple[str, ...], self._memo.ask(("empty_files", directory)))

    def contains(self, path: str, wanted: str) -> bool:
        return cast(bool, self._memo.ask(("contains", path, wanted)))

    def binary(self, path: str) -> Binary | None:
        return cast(Binary | None, self._memo.ask(("binary", path)))

    def token_expiry(self, kubeconfig: str) -> float | None:
        return cast(float | None, self._memo.ask(("token_expiry", kubeconfig)))

    def toml(
        self, path: str, tables: tuple[tuple[str, ...], ...], keys: tuple[str, ...]
    ) -> dict[str, Any] | None:
        return cast(dict[str, Any] | None, self._memo.ask(("toml", path, tables, keys)))

    def own_listing(self, path: str) -> tuple[str, ...] | None:
        """Like listing(), in this process's own file system."""
        return cast(tuple[str, ...] | None, self._memo.ask(("own_listing", path)))

    def own_text(self, path: str) -> str | None:
        return cast(str | None, self._memo.ask(("own_text", path)))

    def connect(self, path: str, host: str, port: int, seconds: float, pace: Pace) -> Reply:
        return cast(Reply, self._memo.ask(("connect", path, host, port, seconds, pace), pace))

    def listening(self, file_name: str, pace: Pace) -> Reply:
        """Whether the kernel lists a unix socket of this name, in any directory, as listening."""
        return cast(Reply, self._memo.ask(("listening", file_name, pace), pace))

    def http(
        self, url: str, path: str, headers: dict[str, str], insecure: bool, seconds: float, pace: Pace
    ) -> Reply:
        key = ("http", url, path, tuple(headers.items()), insecure, seconds, pace)
        return cast(Reply, self._memo.ask(key, pace))

    def execute(self, command: tuple[str, ...], env: dict[str, str], seconds: float, pace: Pace) -> Exit:
        return cast(Exit, self._memo.ask(("execute", command, tuple(env.items()), seconds, pace), pace))

    def call_plugin(
        self, path: str, stamp: str, verb: str, bin_dirs: tuple[str, ...], stdin: str, pace: Pace
    ) -> Exit:
        """Runs a CNI binary. A new `stamp` makes it a new question."""
        return cast(Exit, self._memo.ask(("call_plugin", path, stamp, verb, bin_dirs, stdin), pace))

    def python_plugin(self, plugin: str, pace: Pace) -> tuple[Declaration, ...]:
        return cast(tuple[Declaration, ...], self._memo.ask(("python_plugin", plugin), pace))

    def python_probe(self, plugin: str, name: str, seconds: float, pace: Pace) -> Result:
        return cast(Result, self._memo.ask(("python_probe", plugin, name, seconds), pace))

    def poll(self, pace: Pace) -> bool:
        """Has what the kernel does not announce read again at this pace, instead of at each resync."""
        return cast(bool, self._memo.ask(("poll", pace), pace))
