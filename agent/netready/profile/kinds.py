"""What each kind of probe takes."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, field

from netready.duration import Duration
from netready.profile.values import Section, Text, check_link, check_path, check_range, is_literal


class LinkProbe(Section, frozen=True):
    """The link exists and is up, with carrier unless `carrier` is false."""

    name: Text
    carrier: bool = True
    kind: str | None = None
    min_mtu: int | None = None
    mac: str | None = None

    def __post_init__(self) -> None:
        check_link("name", self.name)


class AddressProbe(Section, frozen=True):
    """The link, or the node, holds the address `ip`, or one `within` a range, or any global one."""

    link: Text | None = None
    ip: Text | None = None
    within: Text | None = None

    def __post_init__(self) -> None:
        if not (self.link or self.ip):
            raise ValueError("give link, ip or both")
        check_link("link", self.link)
        check_range("ip", self.ip)
        check_range("within", self.within)


class RouteProbe(Section, frozen=True):
    """The kernel has a live route `to` an address or range; without `to`, some route leaves by `link`."""

    to: Text | None = None
    link: Text | None = None
    via: Text | None = None
    table: int | None = None
    allow_default: bool | None = None

    def __post_init__(self) -> None:
        if not (self.to or self.link):
            raise ValueError("give to, link or both")
        check_link("link", self.link)
        check_range("to", self.to)
        check_range("via", self.via)


class RuleProbe(Section, frozen=True):
    """A policy rule with all of these values exists."""

    table: int | Literal["main", "local", "default"] | None = None
    priority: int | None = None
    source: Text | None = field(default=None, name="from")
    to: Text | None = None
    fwmark: int | None = None

    def __post_init__(self) -> None:
        if all(value is None for value in msgspec.structs.astuple(self)):
            raise ValueError("give at least one of table, priority, from, to and fwmark")
        check_range("from", self.source)
        check_range("to", self.to)


class NeighbourProbe(Section, frozen=True):
    """The link has a resolved neighbour entry for the address."""

    ip: Text
    link: Text
    mac: str | None = None
    permanent: bool = False

    def __post_init__(self) -> None:
        check_link("link", self.link)
        check_range("ip", self.ip)


class SysctlProbe(Section, frozen=True):
    """A sysctl under net has one of the values, or lies within the bounds."""

    name: Annotated[str, Meta(pattern=r"^net[./]", extra={"form": "a sysctl under net"})]
    value: int | str | tuple[int | str, ...] | None = None
    min: int | None = None
    max: int | None = None

    def __post_init__(self) -> None:
        if self.value is None and self.min is None and self.max is None:
            raise ValueError("give value, min or max")
        if ".." in self.name:
            raise ValueError("name: only sysctls under net can be read")


class FileProbe(Section, frozen=True):
    """The host's file exists, and was written within `maxAge` and holds `contains`, where given."""

    path: Text
    max_age: Duration | None = None
    contains: Text | None = None

    def __post_init__(self) -> None:
        check_path("path", self.path)


class TokenProbe(Section, frozen=True):
    """The bearer token in a kubeconfig has not expired. Nothing but its expiry is read."""

    kubeconfig: Text

    def __post_init__(self) -> None:
        check_path("kubeconfig", self.kubeconfig)


class SocketProbe(Section, frozen=True):
    """A unix socket (`path`) or a TCP `port` accepts a connection. Given both, either will do."""

    path: Text | None = None
    host: Text = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    # The daemon is on the host's network, so the kernel lists its socket even where `path` is not mounted.
    host_network: bool = False

    def __post_init__(self) -> None:
        if not (self.path or self.port):
            raise ValueError("give path or port")
        check_path("path", self.path)


class HttpProbe(Section, frozen=True):
    """A GET, through the unix `socket` if given, answers with a status below 400, or with `status`."""

    url: Text
    socket: Text | None = None
    status: int | tuple[int, ...] | None = None
    contains: Text | None = None
    headers: dict[str, str] = field(default_factory=dict)
    insecure: bool = False
    # Two numbers, or their paths in a JSON answer: the probe fails unless the first is below the second.
    # Of paths joined by |, the first that the answer has counts.
    below: tuple[Text | int, Text | int] | None = None

    def __post_init__(self) -> None:
        check_path("socket", self.socket)
        if is_literal(self.url):
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError(f"url: {self.url!r} must look like http://127.0.0.1:9000/ready")


class ExecProbe(Section, frozen=True):
    """Runs a command with no shell. Exit 0 passes, 1 fails, and anything else is unknown."""

    command: Annotated[tuple[str, ...], Meta(min_length=1)]
    env: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if "\0" in "".join((*self.command, *self.env, *self.env.values())) or "=" in "".join(self.env):
            raise ValueError("no command can be given a NUL byte, or a variable with = in its name")


class Tunnel(Section, frozen=True):
    # May use * and ?.
    link: Text
    any_gateway: bool = False
    mac: Text | None = None
    remote: Text | None = None


class PeerRoutesProbe(Section, frozen=True):
    """Packets for the pods of sampled peers are sent to those peers."""

    # With `any`, for ranges that no Node shows, some route must lead to a neighbour. That only warns.
    to: Text = "${peer.podCIDR}"
    needs: Text | None = None
    via: Text | None = None
    direct: bool = True
    router: bool = False
    # The CNI may leave peers behind a gateway to the routers.
    on_link_only: bool = False
    # The CNI can be set up to add no such routes, so a loss only warns until they have been seen.
    optional: bool = False
    tunnel: Tunnel | None = None


class ForwardingProbe(Section, frozen=True):
    """The kernel forwards packets that arrive on these links."""

    links: tuple[Text, ...] = ()
