"""Does a daemon answer on its socket or health URL?"""

import contextlib
import math
import posixpath
import re
from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_network
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, field
from msgspec.structs import replace

from netready.host.facts import NOT_MOUNTED, TIMED_OUT, Reply, Unreadable
from netready.host.memory import Subject
from netready.model import Grade, Reason, Result, is_address, passed, skipped
from netready.probes.context import Context, Done
from netready.probes.kind import Kind
from netready.profiles import template
from netready.profiles.values import Section, Text, check_path, each, is_literal

_FACT_AS_HOST = re.compile(r"(\w+://)(\$\{[^{}]*\})")
SEE_DAEMON = "See whether the CNI's pod on this node is running, and read its log."

DAEMON_UNREACHABLE = Reason("DaemonUnreachable", "Nothing answers on a daemon's socket or URL.", SEE_DAEMON)
DAEMON_NOT_READY = Reason("DaemonNotReady", "A daemon answers that it is not ready.", SEE_DAEMON)
LIMIT_REACHED = Reason("LimitReached", "A daemon's pool is used up.", SEE_DAEMON)
MESH_AGENT_UNREACHABLE = Reason(
    "MeshAgentUnreachable",
    "Warning: a service mesh's node agent does not answer. Pods outside the mesh still start.",
    "See whether the mesh's CNI pod on this node is running, and read its log.",
    only_a_risk=True,
)
TARGET_NOT_ALLOWED = Reason(
    "TargetNotAllowed",
    "A probe's address is not this node's.",
    "Add it to probes.allowTargets if the probe should reach it.",
)


# For an endpoint that can be off or moved: the result while it is silent and has never answered here.
IfNeverSeen = Literal["fail", "warn", "skip"]


class SocketProbe(Section, frozen=True):
    """A unix socket (`path`) or a TCP `port` accepts a connection. Given both, either will do."""

    path: Text | None = None
    host: Text = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    # The daemon is on the host's network, so the kernel lists its socket even where `path` is not mounted.
    host_network: bool = False
    # The server must also reply to HTTP/2's greeting, as the kernel accepts connections for a frozen one.
    grpc: bool = False
    if_never_seen: IfNeverSeen = "fail"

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
    if_never_seen: IfNeverSeen = "fail"

    def __post_init__(self) -> None:
        check_path("socket", self.socket)
        if is_literal(self.url):
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError(f"url: {self.url!r} must look like http://127.0.0.1:9000/ready")


def socket(context: Context, probe: SocketProbe) -> Result:
    targets = {}
    if probe.path:
        path = context.expand(probe.path)
        targets[path] = (path, "", 0)
    if probe.port:
        host = context.expand(probe.host).strip("[]")
        _require_allowed(context, host, probe.if_never_seen)
        for address in ("127.0.0.1", "::1") if host == "localhost" else (host,):
            targets[f"{address} port {probe.port}"] = ("", address, probe.port)
    endpoint = " or ".join(targets)
    refusals: dict[str, str] = {}
    hidden = None
    for name, target in targets.items():
        try:
            reply = context.host.connect(*target, context.timeout, context.pace, probe.grpc)
        except Unreadable as error:
            if error.reason != NOT_MOUNTED:
                raise
            if not probe.host_network:
                hidden = error
                continue
            # By file name alone, as a daemon binds its socket by the path that its own container has.
            reply = context.host.listening(posixpath.basename(name), context.pace)
        if reply.ok:
            return by_history(context, endpoint, probe.if_never_seen, passed(f"{name} accepts connections"))
        refusals[name] = reply.error
    if hidden:
        raise hidden
    message = "; ".join(f"nothing answers on {name}: {error}" for name, error in refusals.items())
    return by_history(
        context, endpoint, probe.if_never_seen, DAEMON_UNREACHABLE.failed(message, refused=refusals)
    )


def http(context: Context, probe: HttpProbe) -> Result:
    url, path = _url(context, probe.url), context.expand(probe.socket or "")
    if not path:
        _require_allowed(context, urlsplit(url).hostname or "", probe.if_never_seen)
    headers = {name: context.expand(value) for name, value in probe.headers.items()}
    reply = context.host.http(url, path, headers, probe.insecure, context.timeout, context.pace)
    # A query or a password in the URL is not for the Node's conditions.
    parts = urlsplit(url)
    name = (
        f"{parts.path} on {path}"
        if path
        else f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    )
    if probe.below:
        return _compare(name, reply, *probe.below)
    result = _judge_reply(context, probe, name, reply)
    # Only a server error says "not ready". Anything else may come from another program on that port.
    return (
        result
        if reply.status >= 500 and result.grade is Grade.FAIL
        else by_history(context, name, probe.if_never_seen, result)
    )


def by_history(context: Context, endpoint: str, if_never_seen: IfNeverSeen, result: Result) -> Result:
    """Silence is a failure where the endpoint has once answered on this node, and otherwise only a doubt."""
    if if_never_seen == "fail":
        return result
    if result.grade is Grade.PASS:
        context.host.remember(Subject.ENDPOINT, endpoint)
    if result.grade is not Grade.FAIL or context.host.has_seen_working(Subject.ENDPOINT, endpoint):
        return result
    message = f"{result.message}; it has never answered here, and may be turned off"
    # What is turned off refuses. What takes the connection and hangs is there, and in trouble.
    if if_never_seen == "skip" and TIMED_OUT not in result.message:
        return skipped(message)
    return replace(result, grade=Grade.WARN, message=message, vouches=False)


def _judge_reply(context: Context, probe: HttpProbe, name: str, reply: Reply) -> Result:
    if reply.error:
        return DAEMON_UNREACHABLE.failed(f"nothing answers at {name}: {reply.error}", url=name)
    if not (reply.status in each(probe.status) if probe.status else reply.ok):
        message = f"{name} answers with status {reply.status}"
    elif probe.contains and (wanted := context.expand(probe.contains)) not in reply.body:
        message = f"the answer of {name} does not hold {wanted!r}"
    else:
        return passed(f"{name} answers")
    return DAEMON_NOT_READY.failed(message, url=name, status=reply.status, body=reply.body[:200])


def _url(context: Context, text: str) -> str:
    """A fact that gives the host may be an IPv6 address, which a URL needs in brackets."""
    if (host := _FACT_AS_HOST.match(text)) and ":" in (ip := context.expand(host[2])) and is_address(ip):
        text = f"{host[1]}[{host[2]}]{text[host.end() :]}"
    return context.expand(text)


def _compare(name: str, reply: Reply, first: str | int, second: str | int) -> Result:
    low, high = _figure(reply, first), _figure(reply, second)
    if not low or not high:
        return skipped(f"{name} does not give {first} and {second}")
    (used, count), (total, limit) = low, high
    figures = {used: count, total: limit}
    if count < limit:
        return passed(f"{used} is below {total} at {name}", figures=figures)
    said = f"{total} is not above {used}" if isinstance(first, int) else f"{used} has reached {total}"
    return LIMIT_REACHED.failed(f"{said} at {name}", figures=figures)


def _figure(reply: Reply, source: str | int) -> tuple[str, float] | None:
    if isinstance(source, int):
        return str(source), source
    for path in source.split("|"):
        with contextlib.suppress(ValueError):
            if math.isfinite(figure := float(template.descend(reply.body, template.steps(path)))):
                return path, figure
    return None


def _require_allowed(context: Context, host: str, if_never_seen: IfNeverSeen = "fail") -> None:
    if host == "localhost" or any(_allows(entry, host) for entry in context.settings.probes.allow_targets):
        return
    if is_address(host):
        # IPVS puts every Service address on a local link, from where it leads to other nodes.
        holders = [one for one in context.host.holders(host) if one.link != "kube-ipvs0"]
        if ip_address(host).is_loopback or holders:
            return
    message = f"{host} is not an address of this node, and was not tried"
    # An endpoint that may be elsewhere is no cause for Unknown, as when the Node's address is behind NAT.
    optional = if_never_seen != "fail"
    raise Done(skipped(message, TARGET_NOT_ALLOWED.code) if optional else TARGET_NOT_ALLOWED.unknown(message))


def _allows(entry: str, host: str) -> bool:
    try:
        return ip_address(host) in ip_network(entry, strict=False)
    except ValueError:
        return fnmatchcase(host.lower(), entry.lower())


KINDS = [
    Kind("socket", SocketProbe, socket, liveness=True, slow=True),
    Kind("http", HttpProbe, http, liveness=True, slow=True, redacted=HttpProbe(url="http://recorded")),
]
