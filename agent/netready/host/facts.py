"""What a read of the host gives back. Plain values, so that a snapshot can hold them."""

import math
from typing import Literal, NamedTuple

from msgspec import Struct

from netready.model import Result, skipped, unknown

MAIN_TABLE = 254
LOCAL_TABLE = 255


class Pending(Exception):
    """A slow read has no answer yet. The probe runs again when it has."""


class Unreadable(Exception):
    """The host could not be read. That says nothing about its health."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Late(Unreadable):
    """A read is taking long, but does not count as hung yet. Its last answer still stands."""


NOT_MOUNTED = "NotMounted"
MOUNT_STALE = "MountStale"
NOT_RECORDED = "NotRecorded"
READ_FAILED = "ReadFailed"
READ_HUNG = "ReadHung"
FILE_TOO_LARGE = "FileTooLarge"
CONFIG_TOO_COMPLEX = "RuntimeConfigTooComplex"
NOT_TOML = "RuntimeConfigInvalid"


class Failure(Struct, frozen=True):
    """An Unreadable, kept as the answer to a read."""

    reason: str
    message: str


def result_of_error(error: BaseException) -> Result:
    """A probe that raises has not found a fault."""
    if not isinstance(error, Unreadable):
        return unknown("ProbeError", f"{type(error).__name__}: {error}")
    if error.reason in (NOT_MOUNTED, NOT_RECORDED):
        return skipped(str(error), error.reason)
    return unknown(error.reason, str(error))


class Pace(NamedTuple):
    """Pauses between slow reads: `first` after a change, doubling up to the cap for a good or bad answer."""

    first: float
    good: float
    bad: float

    @classmethod
    def every(cls, seconds: float) -> "Pace":
        return cls(seconds, seconds, seconds)


# For a read that is made once. Only a bad answer is retried, in case the machine was overloaded.
ONCE = Pace(math.inf, math.inf, 300)


class Link(Struct, frozen=True, omit_defaults=True):
    name: str
    up: bool = True
    carrier: bool = True
    kind: str = ""
    mtu: int = 1500
    mac: str = ""
    # Set for VXLAN links only.
    port: int = 0
    local: str = ""
    vni: int = 0
    # False after `ip link set arp off`.
    arp: bool = True


class Address(Struct, frozen=True):
    link: str
    cidr: str
    # False where duplicate address detection has failed.
    usable: bool = True

    @property
    def ip(self) -> str:
        return self.cidr.partition("/")[0]


class Hop(Struct, frozen=True):
    link: str
    gateway: str = ""
    # False where the link is down or has no carrier.
    alive: bool = True


class Route(Struct, frozen=True):
    """The table entry that a lookup matched, or why there was none."""

    kind: Literal["unicast", "local", "unreachable", "blackhole", "prohibit", "other"]
    prefix: str = ""
    table: int = MAIN_TABLE
    hops: tuple[Hop, ...] = ()
    # None in a snapshot of release 0.1.0.
    metric: int | None = None

    @property
    def live_hops(self) -> tuple[Hop, ...]:
        return tuple(hop for hop in self.hops if hop.alive) if self.kind == "unicast" else ()

    @property
    def usable(self) -> bool:
        return self.kind == "local" or bool(self.live_hops)

    @property
    def found(self) -> bool:
        """The kernel goes by a route whose link has no carrier too, unless it is told to ignore those."""
        return self.kind in ("local", "unicast")

    @property
    def length(self) -> int:
        return int(self.prefix.partition("/")[2] or 0)

    def leaves_by(self, link: str) -> bool:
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
    priority: int
    # 0 for a rule that does not look a table up.
    table: int
    source: str = ""
    destination: str = ""
    mark: int = 0
    # Whether anything besides source and destination, such as a mark or a link, narrows the rule.
    narrowed: bool = False


class Neighbour(Struct, frozen=True):
    mac: str
    permanent: bool = False


class FileInfo(Struct, frozen=True):
    kind: Literal["file", "directory", "socket", "other"]
    size: int = 0
    executable: bool = False
    modified: float = 0.0
    # Changes whenever the content or mode can have.
    stamp: str = ""


Storage = Literal["writable", "read-only", "out of space", "out of inodes", "nearly full"]


class Binary(Struct, frozen=True):
    format: Literal["elf", "script", "other"]
    truncated: bool = False
    foreign: bool = False
    noexec: bool = False


class Reply(Struct, frozen=True):
    """The answer of a socket or an HTTP server. `error` is empty if there was one."""

    error: str = ""
    status: int = 0
    body: str = ""

    @property
    def ok(self) -> bool:
        return not self.error and self.status < 400


class Exit(Struct, frozen=True):
    """How a command ended. `code` is None if it could not start or timed out. `error` says why."""

    code: int | None
    stdout: str = ""
    error: str = ""

    @property
    def ok(self) -> bool:
        return self.code == 0


TIMED_OUT = "timed out"


class BgpSession(Struct, frozen=True):
    name: str
    established: bool
    # Whether the other end refuses the connection, so that its own daemon is the one that is down.
    refused: bool = False


class BirdStatus(Struct, frozen=True):
    """What BIRD says on its control socket. `error` is empty if it answered."""

    error: str = ""
    sessions: tuple[BgpSession, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.error


class TcpPort(Struct, frozen=True):
    """What the kernel's socket table shows of one port."""

    listening: bool
    # Whether some connection to or from that port is established.
    connected: bool


class AddressPool(Struct, frozen=True):
    cidr: str
    used: int
    size: int


class CiliumStatus(Struct, frozen=True):
    """What Cilium's agent says on its API socket. `error` is empty if it answered."""

    error: str = ""
    # "vxlan" or "geneve"; empty for native routing, or if it does not say.
    tunnel: str = ""
    # Whether pod traffic is routed natively and through the kernel's own stack, not by eBPF.
    kernel_routes: bool = False
    # Only pools of a fixed size. Those of the cloud and multi-pool modes grow.
    pools: tuple[AddressPool, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.error
