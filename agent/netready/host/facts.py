"""The answers and errors of host reads. The answers are plain values, so that a snapshot can hold them."""

import math
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Struct

from netready.model import Json, Result, skipped, unknown

MAIN_TABLE = 254
LOCAL_TABLE = 255


class Pending(Exception):
    """A slow read has no answer yet. The probe runs again when it has."""


class Unreadable(Exception):
    """The host could not be read, which says nothing about its health. A probe that lets it through is
    skipped or unknown. `reason` is a code such as `NotMounted`, and `errno` is that of the system call
    that failed, or 0.
    """

    def __init__(self, reason: str, message: str, errno: int = 0) -> None:
        super().__init__(message)
        self.reason = reason
        self.errno = errno


class Late(Unreadable):
    """A read is taking long, but does not count as hung yet. Its last answer still stands."""


NOT_APPLICABLE = "NotApplicable"
NOT_MOUNTED = "NotMounted"
MOUNT_STALE = "MountStale"
NOT_RECORDED = "NotRecorded"
READ_FAILED = "ReadFailed"
PROBE_ERROR = "ProbeError"
CREDENTIALS_UNUSABLE = "CredentialsUnusable"
READ_HUNG = "ReadHung"
FILE_TOO_LARGE = "FileTooLarge"
CONFIG_TOO_COMPLEX = "RuntimeConfigTooComplex"
NOT_TOML = "RuntimeConfigInvalid"


class Failure(Struct, frozen=True, omit_defaults=True):
    """Holds the error of a failed read as a plain value, so that the cache and snapshots can store it."""

    reason: str
    message: str
    errno: int = 0


def result_of_error(error: BaseException) -> Result:
    """Turns a probe's exception into an unknown or skipped result, since a crash shows no network fault."""
    if not isinstance(error, Unreadable):
        return unknown(PROBE_ERROR, f"{type(error).__name__}: {error}")
    if error.reason in (NOT_APPLICABLE, NOT_MOUNTED, NOT_RECORDED):
        return skipped(str(error), error.reason)
    return unknown(error.reason, str(error))


class Pace(NamedTuple):
    """Says how many seconds to pause between the runs of a slow read, such as a command or a request.

    The pause is `first` after the answer changes. It then doubles, up to `good` while the answer is a good
    one, and up to `bad` while it is not.
    """

    first: float
    good: float
    bad: float

    @classmethod
    def every(cls, seconds: float) -> "Pace":
        return cls(seconds, seconds, seconds)


# A slow read at the pace ONCE is not repeated after a good answer. A bad answer is retried every five
# minutes, in case the machine was overloaded.
ONCE = Pace(math.inf, math.inf, 300)


class Link(Struct, frozen=True, omit_defaults=True):
    """A network interface."""

    name: Annotated[str, Meta(description="Its name.")]
    up: Annotated[bool, Meta(description="Whether it is set up.")] = True
    carrier: Annotated[bool, Meta(description="Whether it has carrier.")] = True
    kind: Annotated[str, Meta(description="Its type, such as `vxlan`. Empty for a physical device.")] = ""
    mtu: Annotated[int, Meta(description="Its MTU.")] = 1500
    mac: Annotated[str, Meta(description="Its MAC, in lower case with colons.")] = ""
    port: Annotated[int, Meta(description="For VXLAN, the UDP port.")] = 0
    local: Annotated[str, Meta(description="For VXLAN, the address that it sends from.")] = ""
    vni: Annotated[int, Meta(description="For VXLAN, the network id.")] = 0
    arp: Annotated[bool, Meta(description="False after `ip link set arp off`.")] = True


class Address(Struct, frozen=True):
    """An IP address on a link."""

    link: Annotated[str, Meta(description="The link that holds it.")]
    cidr: Annotated[str, Meta(description="The address with its prefix length: `10.0.0.2/24`.")]
    usable: Annotated[bool, Meta(description="False where duplicate address detection has failed.")] = True

    @property
    def ip(self) -> str:
        """The address without its prefix length."""
        return self.cidr.partition("/")[0]


class Hop(Struct, frozen=True):
    """One way out of a route."""

    link: Annotated[str, Meta(description="The link that packets leave by.")]
    gateway: Annotated[str, Meta(description="The next router. Empty for a destination on the link.")] = ""
    alive: Annotated[bool, Meta(description="False where the link is down or has no carrier.")] = True


class Route(Struct, frozen=True):
    """The table entry that a lookup matched, or why there was none."""

    kind: Annotated[
        Literal["unicast", "local", "unreachable", "blackhole", "prohibit", "other"],
        Meta(
            description="What the kernel does with the packet. `unreachable` also stands for no route at all."
        ),
    ]
    prefix: Annotated[
        str, Meta(description="The range that the entry covers: `0.0.0.0/0` for a default route.")
    ] = ""
    table: Annotated[int, Meta(description="The number of its table. `main` is 254.")] = MAIN_TABLE
    hops: Annotated[tuple[Hop, ...], Meta(description="Where it sends packets.")] = ()
    metric: Annotated[int | None, Meta(description="Its metric. None where that is not known.")] = None

    @property
    def live_hops(self) -> tuple[Hop, ...]:
        """The hops that can carry a packet now."""
        return tuple(hop for hop in self.hops if hop.alive) if self.kind == "unicast" else ()

    @property
    def usable(self) -> bool:
        """Whether a packet would be delivered to this node, or sent on by a live hop."""
        return self.kind == "local" or bool(self.live_hops)

    @property
    def found(self) -> bool:
        """Whether there is a route, even one on a link with no carrier.

        The kernel goes by a route whose link has no carrier too, unless it is told to ignore those.
        """
        return self.kind in ("local", "unicast")

    @property
    def length(self) -> int:
        """The length of its prefix: 0 for a default route."""
        return int(self.prefix.partition("/")[2] or 0)

    def leaves_by(self, link: str) -> bool:
        """Whether one of its hops is on this link."""
        return self.kind == "unicast" and any(hop.link == link for hop in self.hops)

    def __str__(self) -> str:
        if self.kind != "unicast":
            return {"unreachable": "no route", "local": "this node"}.get(self.kind, f"a {self.kind} route")
        hops = ", ".join(
            f"{f'via {hop.gateway} ' if hop.gateway else ''}dev {hop.link}{'' if hop.alive else ' linkdown'}"
            for hop in self.hops
        )
        table = "" if self.table == MAIN_TABLE else f" table {self.table}"
        return f"{self.prefix if self.length else 'default'} {hops}{table}"


class Rule(Struct, frozen=True, omit_defaults=True):
    """A policy rule, as `ip rule` lists them."""

    priority: Annotated[int, Meta(description="Its priority.")]
    table: Annotated[int, Meta(description="The table that it looks up, or 0 if it does something else.")]
    source: Annotated[str, Meta(description="The range of sources that it selects. Empty for all.")] = ""
    destination: Annotated[
        str, Meta(description="The range of destinations that it selects. Empty for all.")
    ] = ""
    mark: Annotated[int, Meta(description="The fwmark that it selects, or 0.")] = 0
    narrowed: Annotated[
        bool,
        Meta(
            description="Whether anything besides source and destination, such as a mark or a link, "
            "narrows it."
        ),
    ] = False


class Neighbour(Struct, frozen=True):
    """A resolved ARP or NDP entry."""

    mac: Annotated[str, Meta(description="Its MAC, in lower case with colons.")]
    permanent: Annotated[bool, Meta(description="Whether the entry never expires.")] = False


class FileInfo(Struct, frozen=True):
    """What is at a path on the host."""

    kind: Annotated[
        Literal["file", "directory", "socket", "other"],
        Meta(description="What it is, after symlinks are followed."),
    ]
    size: Annotated[int, Meta(description="For a regular file, its size in bytes.")] = 0
    executable: Annotated[bool, Meta(description="For a regular file, whether anyone may execute it.")] = (
        False
    )
    modified: Annotated[
        float, Meta(description="For a regular file, when it was last written, in seconds since the epoch.")
    ] = 0.0
    stamp: Annotated[str, Meta(description="Changes whenever a regular file's content or mode can have.")] = (
        ""
    )


Storage = Literal["writable", "read-only", "immutable", "out of space", "out of inodes", "nearly full"]


class Binary(Struct, frozen=True):
    format: Literal["elf", "pe", "script", "other"]
    truncated: bool = False
    foreign: bool = False
    noexec: bool = False


class Reply(Struct, frozen=True):
    """The answer of a socket, or of an HTTP or gRPC server. `Reply()` is a socket that accepts a
    connection.
    """

    error: Annotated[
        str,
        Meta(
            description="Why there was no answer, such as `connection refused` or `timed out`. Empty if "
            "there was one."
        ),
    ] = ""
    status: Annotated[int, Meta(description="The HTTP status.")] = 0
    body: Annotated[
        str,
        Meta(
            description="The HTTP body. For gRPC, the health status or the error's code, such as "
            "`SERVING` or `UNIMPLEMENTED`."
        ),
    ] = ""
    truncated: Annotated[bool, Meta(description="Whether the body reached the limit of what is read.")] = (
        False
    )

    @property
    def ok(self) -> bool:
        """Whether there was an answer, with a status below 400."""
        return not self.error and self.status < 400


class CredentialFiles(NamedTuple):
    """Names the CA file, the token file and the TLS server name for a request. Unused ones are empty."""

    ca_file: str = ""
    token_file: str = ""
    server_name: str = ""


NO_CREDENTIALS = CredentialFiles()


class CniConfig(Struct, frozen=True):
    """The CNI config that the container runtime selects. It may hold secrets, so keep it out of results."""

    file: Annotated[str, Meta(description="The host's path of the config file.")]
    name: Annotated[str, Meta(description="The network's name.")]
    version: Annotated[str, Meta(description="Its `cniVersion`, as written.")] = ""
    plugins: Annotated[
        tuple[Json, ...],
        Meta(
            description="The config of each plugin that a new pod goes through, in order. The delegates "
            "of Multus and flannel follow the plugin that runs them."
        ),
    ] = ()

    def plugin(self, plugin_type: str) -> Json | None:
        """The config of the first plugin of this type, or None."""
        return next((plugin for plugin in self.plugins if plugin.get("type") == plugin_type), None)


class Exit(Struct, frozen=True):
    """How a command ended."""

    code: Annotated[
        int | None,
        Meta(
            description="Its exit code, or minus the signal that ended it. None if it could not start or "
            "timed out."
        ),
    ]
    stdout: Annotated[str, Meta(description="What it printed.")] = ""
    error: Annotated[str, Meta(description="Why it did not run properly, such as `timed out`.")] = ""

    @property
    def ok(self) -> bool:
        """Whether it exited 0."""
        return self.code == 0


TIMED_OUT = "timed out"

# An Add is the outcome of a CNI ADD that the container runtime made for a pod. An ADD counts as hanging once
# it has taken HANGS_AFTER seconds.
Add = Literal["worked", "failed", "hangs"]
HANGS_AFTER = 10.0


class BgpSession(Struct, frozen=True):
    name: str
    established: bool
    # A refused BGP connection shows that the other node's BIRD is down, so this node is not to blame.
    refused: bool = False


class BirdStatus(Struct, frozen=True):
    """Holds the BGP sessions that Calico's BIRD reports, or in `error` why BIRD did not answer."""

    error: str = ""
    sessions: tuple[BgpSession, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.error


class HnsNetworks(Struct, frozen=True):
    """Holds the networks that Windows' Host Networking Service lists, or in `error` why it did not answer."""

    error: str = ""
    # `names` has only the HNS networks of a type that can carry pod traffic between nodes, such as overlay.
    names: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.error


class TcpPort(Struct, frozen=True):
    """Says whether a TCP port has a listening socket, and whether it has an established connection."""

    listening: bool
    connected: bool


class AddressPool(Struct, frozen=True):
    cidr: str
    used: int
    size: int


class CiliumStatus(Struct, frozen=True):
    """Holds the routing mode and address pools that Cilium's agent reports, or why it did not answer."""

    error: str = ""
    # Cilium's tunnel protocol is "vxlan" or "geneve". It is empty with native routing, or if Cilium does not
    # say.
    tunnel: str = ""
    # `kernel_routes` is true if Cilium uses no tunnel, and pod traffic goes through the kernel's IP stack.
    kernel_routes: bool = False
    # Only Cilium's address pools of a fixed size are listed. In its cloud and multi-pool modes, pools grow on
    # demand.
    pools: tuple[AddressPool, ...] = ()
    # `ebpf_routes` is true if Cilium uses no tunnel, and its eBPF programs forward pod traffic by looking up
    # the kernel's routes.
    ebpf_routes: bool = False

    @property
    def ok(self) -> bool:
        return not self.error
