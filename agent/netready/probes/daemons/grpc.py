"""What does a daemon say to gRPC's health check?"""

from typing import Annotated

from msgspec import Meta

from netready.host.facts import TIMED_OUT, Reply
from netready.model import Grade, Reason, Result, passed
from netready.probes.context import Context
from netready.probes.daemons import sockets
from netready.probes.daemons.sockets import DAEMON_NOT_READY, DAEMON_UNREACHABLE
from netready.probes.general import CREDENTIALS_UNUSABLE
from netready.probes.kind import Kind
from netready.profiles import flaws
from netready.profiles.values import Port, Section, Text, check_path

HEALTH_NOT_GIVEN = Reason(
    "HealthNotGiven",
    "A gRPC server answers, but not with the health of the service that the probe names.",
    "See that it serves grpc.health.v1.Health, and knows the probe's `service`.",
)


class GrpcProbe(Section, frozen=True):
    """A server answers `SERVING` to `grpc.health.v1.Health/Check`. `NOT_SERVING`, `UNAVAILABLE` or silence
    fails, and any other answer is unknown.
    """

    path: Annotated[
        Text | None, Meta(description="The host's path of the server's unix socket. Give this or `port`.")
    ] = None
    host: Annotated[
        Text,
        Meta(description="An address of this node, or one that the operator lists in `probes.allowTargets`."),
    ] = "127.0.0.1"
    port: Annotated[Port | None, Meta(description="The server's TCP port: a number or a fact.")] = None
    service: Annotated[
        Text | None, Meta(description="The service to ask about. Left out, the server as a whole.")
    ] = None
    tls: Annotated[bool, Meta(description="The server uses TLS. `caFile` implies it.")] = False
    ca_file: sockets.CaFile = None
    server_name: Annotated[
        Text | None,
        Meta(
            description="The name that the server's certificate must have, if it is not the host that is "
            "asked. For a unix socket it is `localhost` by default."
        ),
    ] = None
    insecure: Annotated[bool, Meta(description="With `tls`, the server's certificate is not checked.")] = (
        False
    )
    token_file: sockets.TokenFile = None
    if_never_seen: sockets.IfNeverSeenKey = "fail"

    def __post_init__(self) -> None:
        if bool(self.path) == bool(self.port):
            raise ValueError("give either path or port")
        check_path("path", self.path)
        if flaw := flaws.of_one_file("path", self.path):
            raise ValueError(flaw)
        sockets.check_credentials(self.ca_file, self.token_file, self.insecure)
        if self.insecure and not self.tls:
            raise ValueError("insecure: needs tls: true; for a server without TLS, leave both out")


def grpc(context: Context, probe: GrpcProbe) -> Result:
    targets = sockets.targets_of(context, probe.path, probe.host, probe.port, probe.if_never_seen)
    credentials = sockets.credentials_of(context, probe.ca_file, probe.token_file, probe.server_name)
    service, tls = context.expand(probe.service or ""), probe.tls or bool(probe.ca_file)
    endpoint = f"{service or 'the gRPC server'} on {' or '.join(targets)}"
    for target in targets.values():
        reply = context.host.grpc_health(
            *target, service, tls, probe.insecure, context.timeout, context.pace, credentials
        )
        if not reply.error:
            break
    result = _judge(endpoint, reply)
    if result.grade is Grade.FAIL and not reply.error:
        return result
    return sockets.by_history(context, endpoint, probe.if_never_seen, result, reply.error == TIMED_OUT)


def _judge(endpoint: str, reply: Reply) -> Result:
    if reply.error:
        return DAEMON_UNREACHABLE.failed(f"{endpoint} does not answer: {reply.error}")
    message = f"{endpoint} answers {reply.body or 'UNKNOWN'}"
    match reply.body:
        case "SERVING":
            return passed(message)
        case "NOT_SERVING" | "UNAVAILABLE":
            return DAEMON_NOT_READY.failed(message)
        case "UNAUTHENTICATED" | "PERMISSION_DENIED":
            return CREDENTIALS_UNUSABLE.unknown(message)
    return HEALTH_NOT_GIVEN.unknown(message)


KINDS = [Kind("grpc", GrpcProbe, grpc, liveness=True, slow=True)]
