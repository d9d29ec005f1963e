"""The keys of a profile's `peerRoutes` probe."""

from typing import Annotated

from msgspec import Meta

from netready.profiles import flaws
from netready.profiles.values import Section, Text


class Tunnel(Section, frozen=True):
    """The tunnel that carries pod traffic to a peer."""

    link: Annotated[Text, Meta(description="The tunnel's name, or a pattern.")]
    any_gateway: Annotated[
        bool,
        Meta(
            description="Any route into the tunnel will do. Otherwise its gateway must be the peer's "
            "address, or lie in the peer's range."
        ),
    ] = False
    mac: Annotated[
        Text | None,
        Meta(
            description="The MAC of the peer's end of a VXLAN tunnel, as a fact of the peer. The "
            "neighbour and FDB entries for it are then checked."
        ),
    ] = None
    remote: Annotated[
        Text | None, Meta(description="The address to which the FDB entry for `mac` must lead.")
    ] = None
    vni: Annotated[
        Text | None,
        Meta(
            description="The VXLAN id that the peer listens for, which must be the link's. It is checked "
            "only with `mac`."
        ),
    ] = None


class Backend(Section, frozen=True):
    """How this node and a peer each say that they carry pod traffic."""

    own: Annotated[Text, Meta(description="The fact that names this node's backend.")]
    peer: Annotated[Text, Meta(description="The fact that names a peer's.")]


class PeerRoutesProbe(Section, frozen=True):
    """Packets for the pods of sampled peers are sent to those peers. It fails if most of them are lost, and
    warns for fewer.
    """

    to: Annotated[
        Text,
        Meta(
            description="A peer's pod range. `any` is for ranges that no Node shows: some route must then "
            "lead to a neighbour, or the probe warns."
        ),
    ] = "${peer.podCIDR}"
    needs: Annotated[
        Text | None,
        Meta(
            description="A fact that a peer must have to be judged, such as an annotation that your "
            "daemon writes."
        ),
    ] = None
    via: Annotated[
        Text | None, Meta(description="An address that a peer advertises, besides those of its Node.")
    ] = None
    direct: Annotated[bool, Meta(description="A route whose gateway is the peer counts.")] = True
    router: Annotated[
        bool, Meta(description="A route to any gateway counts, as routers may carry pod traffic.")
    ] = False
    on_link_only: Annotated[bool, Meta(description="Peers behind a gateway need no route.")] = False
    optional: Annotated[
        bool,
        Meta(
            description="Missing routes only warn until such routes have been seen on this node, as the "
            "CNI can be set up to add none."
        ),
    ] = False
    tunnel: Annotated[Tunnel | None, Meta(description="A route into this tunnel counts.")] = None
    backend: Annotated[
        Backend | None, Meta(description="Two facts that must agree, unless the peer is routed directly.")
    ] = None

    def flaw(self) -> str:
        if self.tunnel:
            return flaws.of_link("tunnel.link", self.tunnel.link) or (
                (flaw := flaws.of_mac(self.tunnel.mac)) and f"tunnel.{flaw}"
            )
        if not (self.direct or self.router or self.to == "any"):
            return "direct: false leaves no way to a peer; give tunnel or router"
        return ""
