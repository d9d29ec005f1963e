"""Converts the canary and trial data in snapshots from before release 0.3.0 to the present format.

Back then canaries sent UDP echoes, and each node decided alone whether a bad path was its fault. So those
snapshots lack the controller's blame (a Charge), and one is made up if the node had reported a fault.
"""

from msgspec import Struct, convert, to_builtins

from netready.model import Json, Verdict, family_of
from netready.proof.surveys import (
    Blame,
    CanaryPhase,
    CanaryView,
    Charge,
    Check,
    Dependency,
    Hops,
    PathState,
    PodPath,
    Survey,
    caller_name,
)

# A snapshot's `canary` or `trial` read is in the format from before release 0.3.0 if it has the field named
# here.
TELLTALE_FIELDS = {"canary": "observed", "trial": "cut_off"}
_WORKS = {"ok": True, "lost": False}
_PHASES: dict[str, CanaryPhase] = {"starting": "starting", "reporting": "reporting", "silent": "silent"}
_PROBES = (
    "canary/peers",
    "canary/peers-ipv6",
    "canary/service",
    "canary/dns",
    "canary/external",
    "canary/kube-proxy",
)


class _Peer(Struct):
    name: str
    address: str


class _Legs(Struct):
    to_node: bool | None = None
    from_node: bool | None = None
    between_nodes: bool | None = None
    # `pod_knock` is true if the peer's pod refused a TCP connection. That proves the path works, and only the
    # UDP echo was lost.
    pod_knock: bool = False


class _Reach(Struct):
    target: _Peer
    small: str
    large: str
    legs: _Legs | None = None
    masqueraded: bool | None = None
    peer_masqueraded: bool = False

    def as_path(self) -> PodPath:
        legs, peer = self.legs or _Legs(), self.target
        if self.small == "lost" and legs.pod_knock:
            return PodPath(peer.name, peer.address, "ok", loses_udp=True)
        if self.small == "lost":
            return PodPath(
                peer.name, peer.address, "dead", 0, Hops(legs.to_node, legs.from_node, legs.between_nodes)
            )
        state: PathState = "trying" if self.small != "ok" else "no-large" if self.large == "lost" else "ok"
        return PodPath(peer.name, peer.address, state)


class _Needed(Struct):
    target: str
    state: str
    peers_succeed: bool = False
    endpoint_answers: bool = False


class _Observed(Struct):
    peers: tuple[_Reach, ...] = ()
    service: _Needed | None = None
    dns: _Needed | None = None
    external: _Needed | None = None


class _EchoCanary(Struct):
    phase: str
    observed: _Observed


def converted(reads: dict[str, Json], published: Verdict | None) -> dict[str, Json]:
    """Converts an old snapshot's `canary` and `trial` reads, given its ConnectivityReady condition."""
    found, fails = {}, published is not None and published.status == "False"
    cut_off = reads.get("trial", {}).get("cut_off")
    if "canary" in reads:
        charges = (
            [Charge("out"), Charge("out", trial=True), Charge("new-service", trial=True)] if fails else []
        )
        found["canary"] = _canary(reads["canary"], charges)
    if "trial" in reads:
        # Before release 0.3.0 a canary's failure counted without a trial pod, so all are marked as confirmed.
        failing = cut_off if cut_off == "outdated" else ["out"] if cut_off else []
        found["trial"] = reads["trial"] | {"new_pod_fails": failing, "confirmed": _PROBES}
    return found


def _canary(stored: Json, charges: list[Charge]) -> Json:
    old = convert(stored, _EchoCanary)
    reaches = old.observed.peers
    paths = tuple(reach.as_path() for reach in reaches)
    checks: dict[Check, Dependency] = {"from-node": Dependency("its pod", True)}
    lacks_masquerading = any(reach.masqueraded is False and reach.peer_masqueraded for reach in reaches)
    needs: dict[Check, _Needed | None] = {
        "service": old.observed.service,
        "dns": old.observed.dns,
        "external": old.observed.external,
    }
    for check, found in needs.items():
        if found:
            is_masquerading = check == "service" and lacks_masquerading
            checks[check] = Dependency(
                found.target, _WORKS.get(found.state), found.endpoint_answers, is_masquerading
            )
            charges += [Charge(check)] * found.peers_succeed
    # If the old agent did not blame its own node for a bad path, it had found the fault to be elsewhere or
    # could not tell. So the node is excused unless it has a charge.
    blame = Blame(tuple(charges), excused=("out",))
    heard = tuple(caller_name(path.peer, family_of(path.address)) for path in paths if path.state == "ok")
    view = CanaryView(_PHASES.get(old.phase, "absent"), Survey((), paths, checks), blame, heard)
    return dict(to_builtins(view))
