"""Checks that a daemon answers on its socket, and holds what the socket, http and grpc probes share."""

import posixpath
from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_network
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from netready.host.facts import NOT_MOUNTED, TIMED_OUT, CredentialFiles, Unreadable
from netready.host.memory import Subject
from netready.model import Grade, Reason, Result, is_address, passed, read_pod_log, skipped
from netready.probes.context import PROBE_INVALID, Context, Done
from netready.probes.kind import Kind
from netready.profiles import flaws
from netready.profiles.values import Port, Section, Text, check_path

SEE_DAEMON = read_pod_log("See whether {pod} is running, and read its log.")

DAEMON_UNREACHABLE = Reason(
    "DaemonUnreachable", "The CNI's daemon does not answer on its socket or URL.", SEE_DAEMON
)
DAEMON_NOT_READY = Reason("DaemonNotReady", "The CNI's daemon answers that it is not ready.", SEE_DAEMON)
MESH_AGENT_UNREACHABLE = Reason(
    "MeshAgentUnreachable",
    "Warning: a service mesh's node agent does not answer. Pods outside the mesh still start.",
    read_pod_log("See whether the mesh's CNI pod on this node is running, and read its log."),
    only_a_risk=True,
)
TARGET_NOT_ALLOWED = Reason(
    "TargetNotAllowed",
    "A probe's address is not this node's.",
    "Add it to probes.allowTargets if the probe should reach it.",
)


# A daemon's endpoint may be turned off or moved by its config. `ifNeverSeen` is the probe's grade for as long
# as the endpoint has never answered on this node.
IfNeverSeen = Literal["fail", "warn", "skip"]

# The profile keys below are shared by the socket, http and grpc probes.
CaFile = Annotated[
    Text | None,
    Meta(
        description="The host's path of the PEM certificates to trust, in place of the system's. A "
        "server that they do not vouch for is unknown."
    ),
]
TokenFile = Annotated[
    Text | None,
    Meta(
        description="The host's path of a bearer token, read for each request and sent only to this "
        "server. Nothing of the answer is then quoted. A missing or refused token is "
        "unknown."
    ),
]
IfNeverSeenKey = Annotated[
    IfNeverSeen,
    Meta(
        description="For an endpoint that can be turned off or moved. With `warn` or `skip`, silence "
        'fails a node only where the endpoint has answered before. An answer of "not '
        'ready" always fails.'
    ),
]


class SocketProbe(Section, frozen=True):
    """A unix socket (`path`) or a TCP `port` accepts a connection. Given both, either will do."""

    path: Annotated[Text | None, Meta(description="The host's path of a unix socket.")] = None
    host: Annotated[
        Text,
        Meta(description="An address of this node, or one that the operator lists in `probes.allowTargets`."),
    ] = "127.0.0.1"
    port: Annotated[Port | None, Meta(description="A TCP port: a number or a fact.")] = None
    host_network: Annotated[
        bool,
        Meta(
            description="The daemon is on the host's network. If the socket's directory is not mounted, "
            "it is then looked for by file name in the kernel's table."
        ),
    ] = False
    grpc: Annotated[
        bool,
        Meta(
            description="The server must also reply to HTTP/2's greeting, which a frozen one does not. "
            "For its health service, use the kind `grpc`."
        ),
    ] = False
    if_never_seen: IfNeverSeenKey = "fail"

    def __post_init__(self) -> None:
        if not (self.path or self.port):
            raise ValueError("give path or port")
        check_path("path", self.path)

    def flaw(self) -> str:
        return flaws.of_one_file("path", self.path)


def targets_of(
    context: Context, path: str | None, host: str, port: int | str | None, if_never_seen: IfNeverSeen
) -> dict[str, tuple[str, str, int]]:
    """Returns the socket path, host and port of each endpoint to try, keyed by its name in messages."""
    targets = {}
    if path := context.expand(path or ""):
        targets[path] = (path, "", 0)
    if (number := context.number(port)) is not None:
        if flaw := flaws.of_number("port", number, 1, 65535):
            raise Done(PROBE_INVALID.unknown(flaw))
        host = context.expand(host).strip("[]")
        require_allowed(context, host, if_never_seen)
        for address in ("127.0.0.1", "::1") if host == "localhost" else (host,):
            targets[f"{address} port {number}"] = ("", address, number)
    if not targets:
        raise Done(skipped("neither the socket's path nor its port is known on this node", "FactMissing"))
    return targets


def check_credentials(ca_file: str | None, token_file: str | None, insecure: bool) -> None:
    for key, path in (("caFile", ca_file), ("tokenFile", token_file)):
        check_path(key, path)
        if flaw := flaws.of_one_file(key, path):
            raise ValueError(flaw)
    if ca_file and insecure:
        raise ValueError("insecure: give caFile or insecure, not both")


def credentials_of(context: Context, *texts: str | None) -> CredentialFiles:
    return CredentialFiles(*(context.expand(text or "") for text in texts))


def socket(context: Context, probe: SocketProbe) -> Result:
    targets = targets_of(context, probe.path, probe.host, probe.port, probe.if_never_seen)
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
            # The socket is looked up by its file name alone, because the kernel lists the path that the
            # daemon bound inside its own container.
            reply = context.host.listening(posixpath.basename(name), context.pace)
        if reply.ok:
            return by_history(context, endpoint, probe.if_never_seen, passed(f"{name} accepts connections"))
        refusals[name] = reply.error
    if hidden:
        raise hidden
    message = "; ".join(f"nothing answers on {name}: {error}" for name, error in refusals.items())
    silent = DAEMON_UNREACHABLE.failed(message, refused=refusals)
    return by_history(context, endpoint, probe.if_never_seen, silent, TIMED_OUT in refusals.values())


def by_history(
    context: Context, endpoint: str, if_never_seen: IfNeverSeen, result: Result, timed_out: bool = False
) -> Result:
    """Turns a failure into a warning or skip, per `ifNeverSeen`, if the endpoint never answered here."""
    if if_never_seen == "fail":
        return result
    # The endpoint's name is stored on the Node, so it must hold no secret.
    endpoint = context.handled.strike(endpoint)
    if result.grade is Grade.PASS:
        context.host.remember(Subject.ENDPOINT, endpoint)
    if result.grade is not Grade.FAIL or context.host.has_seen_working(Subject.ENDPOINT, endpoint):
        return result
    message = f"{result.message}; it has never answered here, and may be turned off"
    # An endpoint that is turned off refuses the connection. One that times out exists and is in trouble.
    if if_never_seen == "skip" and not timed_out:
        return skipped(message)
    return replace(result, grade=Grade.WARN, message=message, vouches=False)


def require_allowed(context: Context, host: str, if_never_seen: IfNeverSeen) -> None:
    if host == "localhost" or any(_allows(entry, host) for entry in context.settings.probes.allow_targets):
        return
    if is_address(host):
        # IPVS puts every Service address on a local link, from where it leads to other nodes.
        holders = [address for address in context.host.holders(host) if address.link != "kube-ipvs0"]
        if ip_address(host).is_loopback or holders:
            return
    message = f"{host} is not an address of this node, and was not tried"
    # If the address is not this node's, a probe with `ifNeverSeen` is skipped and not Unknown. A healthy node
    # behind NAT does not hold the address in its Node's status.
    optional = if_never_seen != "fail"
    raise Done(skipped(message, TARGET_NOT_ALLOWED.code) if optional else TARGET_NOT_ALLOWED.unknown(message))


def _allows(entry: str, host: str) -> bool:
    try:
        return ip_address(host) in ip_network(entry, strict=False)
    except ValueError:
        return fnmatchcase(host.lower(), entry.lower())


FINDERS = KINDS = [Kind("socket", SocketProbe, socket, liveness=True, slow=True, flaw=SocketProbe.flaw)]
