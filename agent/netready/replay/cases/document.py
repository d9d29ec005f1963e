"""Defines the format of a case file. In a node's description, None stands for a key that was left out."""

import re
from collections.abc import Callable, Iterable
from ipaddress import ip_address, ip_interface, ip_network
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from netready.engine.formats import SettingsFormat
from netready.host.facts import Storage
from netready.model import Json
from netready.profiles.values import OneOrMore, Reason, Scalar, Section, Text, check_link, check_path
from netready.replay.cases import iproute
from netready.replay.cases.daemons import address_of
from netready.util.timetext import Duration


def _doc(description: str) -> Meta:
    return Meta(description=description)


Mac = Annotated[
    str,
    Meta(pattern=r"^[0-9A-Fa-f]{2}(:[0-9A-Fa-f]{2}){5}$", extra={"form": "a MAC such as 02:00:00:00:00:01"}),
]
Port = Annotated[int, Meta(ge=1, le=65535)]
HttpStatus = Annotated[int, Meta(ge=100, le=599)]
Verdict = bool | Literal["True", "False", "Unknown"]
Grade = Literal["pass", "warn", "fail", "unknown", "skipped", "absent"]


def _check_each(
    key: str, texts: Iterable[str] | str | None, parse: Callable[[str], object], form: str
) -> None:
    for text in (texts,) if isinstance(texts, str) else texts or ():
        try:
            parse(text)
        except ValueError:
            raise ValueError(f"{key}: {text!r} is not {form}") from None


def _check_json(key: str, value: object) -> None:
    try:
        msgspec.json.encode(value)
    except TypeError:
        raise ValueError(
            f"{key}: JSON cannot hold it; put quotes around keys such as on, yes and null"
        ) from None


def lines_of(key: str, lines: OneOrMore | None) -> list[tuple[str, str]]:
    """Returns each route or rule with the key that names it in an error.

    A single string may hold many lines, as `ip` prints them.
    """
    if isinstance(lines, str):
        joined = re.sub(r"\s+(?=nexthop\s)", " ", lines)
        return [(key, line) for line in joined.splitlines() if line.strip()]
    return [(f"{key}[{index}]", line) for index, line in enumerate(lines or ())]


def _check_lines(key: str, lines: OneOrMore | None, parse: Callable[[str], object]) -> None:
    for where, line in lines_of(key, lines):
        try:
            parse(line)
        except ValueError as error:
            raise ValueError(f"{where}: {line.strip()!r}: {error}") from None


class GivenNode(Section, frozen=True):
    """A Node object, as the API server holds it."""

    addresses: Annotated[OneOrMore | None, _doc("Its InternalIP addresses.")] = None
    pod_cidrs: Annotated[OneOrMore | None, _doc("Its pod ranges.")] = field(default=None, name="podCIDRs")
    labels: Annotated[dict[str, Scalar] | None, _doc("Its labels.")] = None
    annotations: Annotated[
        dict[str, Scalar | Json | list[Any]] | None, _doc("Its annotations. A mapping is stored as JSON.")
    ] = None
    ready: Annotated[bool | None, _doc("Its Ready condition. Default: true.")] = None
    ready_for: Annotated[Duration | None, _doc("How long it has been Ready. Default: for long.")] = None

    def __post_init__(self) -> None:
        _check_each("addresses", self.addresses, ip_address, "an IP address")
        _check_json("annotations", self.annotations)
        _check_each("podCIDRs", self.pod_cidrs, ip_network, "a range such as 10.244.1.0/24")


class OwnNode(GivenNode, frozen=True):
    """The Node object of the node that is judged."""

    name: Annotated[Text | None, _doc("Default: node-1.")] = None
    runtime: Annotated[Text | None, _doc("Its container runtime. Default: containerd://2.1.0.")] = None


class ClusterFacts(Section, frozen=True):
    """What the agent learns from the API server."""

    api_addresses: Annotated[OneOrMore | None, _doc("The API server's IP addresses.")] = None
    service_cidrs: Annotated[OneOrMore | None, _doc("The Service ranges.")] = field(
        default=None, name="serviceCIDRs"
    )

    def __post_init__(self) -> None:
        _check_each("apiAddresses", self.api_addresses, ip_address, "an IP address")
        _check_each("serviceCIDRs", self.service_cidrs, ip_network, "a range such as 10.96.0.0/12")


class GivenNeighbour(Section, frozen=True):
    """An entry of the ARP or neighbour table."""

    mac: Annotated[Mac | None, _doc("Left out, the kernel has asked and has had no answer.")] = None
    permanent: Annotated[bool, _doc("Whether it never expires.")] = True


class GivenLink(Section, frozen=True):
    """A network interface."""

    kind: Annotated[str | None, _doc("As `ip link add` names it: bridge, veth, vxlan and so on.")] = None
    up: Annotated[bool | None, _doc("Default: true. A link that is down has no routes.")] = None
    carrier: Annotated[bool | None, _doc("Default: true.")] = None
    mtu: Annotated[Annotated[int, Meta(ge=0)] | None, _doc("Default: 1500.")] = None
    mac: Annotated[Mac | None, _doc("Its hardware address.")] = None
    arp: Annotated[bool | None, _doc("False after `ip link set arp off`.")] = None
    master: Annotated[str | None, _doc("The bridge of which it is a port.")] = None
    addresses: Annotated[OneOrMore | None, _doc("Such as 10.0.0.1/24. Each brings its own routes.")] = None
    vni: Annotated[int | None, _doc("A VXLAN link's id.")] = None
    port: Annotated[Port | None, _doc("A VXLAN link's UDP port.")] = None
    local: Annotated[str | None, _doc("A VXLAN link's source address.")] = None
    neighbours: Annotated[dict[str, Mac | GivenNeighbour] | None, _doc("By IP address, a MAC.")] = None
    fdb: Annotated[dict[str, str] | None, _doc("By MAC, the address that a VXLAN link sends to.")] = None

    def __post_init__(self) -> None:
        _check_each("addresses", self.addresses, ip_interface, "an address such as 10.0.0.1/24")
        _check_each("local", self.local, ip_address, "an IP address")
        _check_each("neighbours", self.neighbours, ip_address, "an IP address")
        _check_each("fdb", (self.fdb or {}).values(), ip_address, "an IP address")


class GivenFile(Section, frozen=True):
    """A file. It has at most one of text, json, token, linkTo and directory."""

    text: Annotated[str | None, _doc("Its content.")] = None
    json: Annotated[Any, _doc("Its content, stored as JSON.")] = None
    token: Annotated[
        Literal["valid", "expired"] | None, _doc("It is a kubeconfig with such a bearer token.")
    ] = None
    link_to: Annotated[Text | None, _doc("It is a symbolic link to this path.")] = None
    directory: Annotated[bool, _doc("It is a directory.")] = False
    storage: Annotated[Storage | None, _doc("The state of a directory's file system.")] = None
    executable: Annotated[bool, _doc("It may be run.")] = False
    age: Annotated[Duration | None, _doc("How long ago it was written. Default: just now.")] = None

    def __post_init__(self) -> None:
        _check_json("json", self.json)
        contents = (self.text, self.json, self.token, self.link_to, self.directory or None)
        if sum(content is not None for content in contents) > 1:
            raise ValueError("give only one of text, json, token, linkTo and directory")
        if self.storage and not self.directory:
            raise ValueError("storage: needs directory: true")


class GivenPlugin(Section, frozen=True):
    """A CNI binary in /opt/cni/bin."""

    versions: Annotated[tuple[str, ...] | None, _doc("Its answer to VERSION. Default: all.")] = None
    status: Annotated[int | None, _doc("The error code with which it answers STATUS, such as 50.")] = None
    message: Annotated[str | None, _doc("The message of that error.")] = None


class Answer(Section, frozen=True):
    """The answer to an HTTP GET."""

    status: Annotated[HttpStatus, _doc("Its status code.")] = 200
    text: Annotated[str | None, _doc("Its body.")] = None
    json: Annotated[Any, _doc("Its body, sent as JSON.")] = None

    def __post_init__(self) -> None:
        _check_json("json", self.json)
        if self.text is not None and self.json is not None:
            raise ValueError("give only one of text and json")


class GivenDaemon(Section, frozen=True):
    """A server on a unix socket or a TCP port."""

    state: Annotated[
        Literal["running", "frozen", "stopped"] | None,
        _doc("A frozen one accepts connections and never answers. A stopped one leaves its socket's file."),
    ] = None
    http: Annotated[
        dict[str, HttpStatus | Answer] | None, _doc("By path, a status or an answer. Other paths give 404.")
    ] = None
    grpc: Annotated[
        dict[str, Literal["SERVING", "NOT_SERVING", "UNAVAILABLE", "UNKNOWN"]] | None,
        _doc('It speaks gRPC. By service, its health; "" is the whole server. {} has no health service.'),
    ] = None
    tls: Annotated[
        Text | bool | None,
        _doc("It speaks TLS. True for a self-signed certificate, or the path of the CA file that signed it."),
    ] = None
    server_name: Annotated[Text | None, _doc("The name on its certificate. Default: any.")] = None
    token: Annotated[Text | None, _doc("The bearer token without which it refuses a request.")] = None
    bgp: Annotated[
        dict[str, Literal["established", "down", "refused"]] | None,
        _doc("It is BIRD, or a BGP port. By name, the state of each session."),
    ] = None

    def __post_init__(self) -> None:
        if isinstance(self.tls, str):
            check_path("tls", self.tls)
        for path in self.http or ():
            if not path.startswith("/"):
                raise ValueError(f"http.{path}: a path starts with /")


class GivenCommand(Section, frozen=True):
    """How an exec probe's command ends. It is never run."""

    exit: Annotated[Annotated[int, Meta(ge=0, le=255)], _doc("Its exit code.")] = 0
    output: Annotated[str, _doc("What it prints.")] = ""
    hangs: Annotated[bool, _doc("It does not end in time.")] = False


class Given(Section, frozen=True):
    """A node. It starts with a loopback link, the reference CNI plugins, and forwarding turned on."""

    cni: Annotated[
        dict[str, Any] | None,
        _doc("The CNI config: a list with `plugins`, or one plugin. The binaries that it names are there."),
    ] = None
    plugins: Annotated[dict[str, GivenPlugin] | None, _doc("By name, further CNI binaries.")] = None
    node: Annotated[OwnNode | None, _doc("Its Node object.")] = None
    peers: Annotated[dict[str, GivenNode] | None, _doc("By name, the other Nodes.")] = None
    cluster: Annotated[ClusterFacts | None, _doc("The cluster's addresses.")] = None
    links: Annotated[dict[str, GivenLink] | None, _doc("By name, its network interfaces.")] = None
    routes: Annotated[OneOrMore | None, _doc("As `ip route` prints them, with tables by number.")] = None
    rules: Annotated[OneOrMore | None, _doc("As `ip rule` prints or takes them. Start with -6 for IPv6.")] = (
        None
    )
    sysctls: Annotated[dict[str, str | int] | None, _doc("By name, values under net.")] = None
    files: Annotated[dict[str, str | GivenFile] | None, _doc("By path, a text or a file.")] = None
    daemons: Annotated[dict[str, GivenDaemon] | None, _doc("By a socket's path or HOST:PORT.")] = None
    commands: Annotated[dict[str, GivenCommand] | None, _doc("By program, or by whole command line.")] = None
    settings: Annotated[SettingsFormat | None, _doc("The agent's config.")] = None

    def __post_init__(self) -> None:
        _check_json("cni", self.cni)
        _check_lines("routes", self.routes, iproute.route)
        _check_lines("rules", self.rules, iproute.rule)
        for name in self.links or ():
            check_link(f"links.{name}", name)
        for name in self.sysctls or ():
            if not name.startswith(("net.", "net/")):
                raise ValueError(f"sysctls.{name}: only sysctls under net can be read")
        for path in self.files or ():
            if not path.startswith("/"):
                raise ValueError(f"files.{path}: must be an absolute path")
        for address in self.daemons or ():
            _check_each(f"daemons.{address}", address, address_of, "a socket's path or HOST:PORT")


class Without(Section, frozen=True):
    """What a case takes away from the file's node. Each must be there."""

    cni: Annotated[bool, _doc("There is no CNI config.")] = False
    links: Annotated[OneOrMore, _doc("Their routes go with them.")] = ()
    routes: Annotated[OneOrMore, _doc("By destination, as for `ip route del`.")] = ()
    rules: Annotated[OneOrMore, _doc("As they were given.")] = ()
    neighbours: Annotated[OneOrMore, _doc("By IP address.")] = ()
    fdb: Annotated[OneOrMore, _doc("By MAC.")] = ()
    sysctls: Annotated[OneOrMore, _doc("By name.")] = ()
    files: Annotated[OneOrMore, _doc("By path. A directory goes with all that it holds.")] = ()
    plugins: Annotated[OneOrMore, _doc("CNI binaries, by name.")] = ()
    daemons: Annotated[OneOrMore, _doc("By address. A socket's file goes too.")] = ()
    commands: Annotated[OneOrMore, _doc("As they were given.")] = ()
    peers: Annotated[OneOrMore, _doc("By name.")] = ()
    labels: Annotated[OneOrMore, _doc("Of the node's own Node.")] = ()
    annotations: Annotated[OneOrMore, _doc("Of the node's own Node.")] = ()
    cluster: Annotated[bool, _doc("There is no API server, and so no Node and no peer.")] = False

    def __post_init__(self) -> None:
        _check_lines("routes", self.routes, iproute.route)
        _check_lines("rules", self.rules, iproute.rule)
        _check_each("daemons", self.daemons, address_of, "a socket's path or HOST:PORT")


class ExpectedResult(Section, frozen=True):
    """What one probe says."""

    result: Annotated[Grade, _doc("`absent` means that the probe is not run on this node.")]
    reason: Annotated[Reason | None, _doc("Its reason code.")] = None
    message: Annotated[Text | None, _doc("A part of its message.")] = None
    remedy: Annotated[Text | None, _doc("A part of its remedy.")] = None


class Expect(Section, frozen=True):
    """What the agent should find. What is left out is not compared."""

    applies: Annotated[bool | None, _doc("Whether the profile applies to the node.")] = None
    ready: Annotated[Verdict | None, _doc("PodNetworkReady, by the probes of every profile.")] = None
    conditions: Annotated[dict[str, Verdict], _doc("By name, such as RoutesReady.")] = field(
        default_factory=dict
    )
    probes: Annotated[
        dict[str, Grade | ExpectedResult], _doc("By name. Write PROFILE/NAME for another profile's.")
    ] = field(default_factory=dict)
    others: Annotated[
        Grade | tuple[Grade, ...] | None,
        _doc("The results allowed for the profile's other probes that run."),
    ] = None


class Case(Section, frozen=True):
    """A node, and what the agent should find on it."""

    name: Annotated[Text, _doc("Unique in its file.")]
    given: Annotated[
        Given,
        _doc(
            "Laid over the file's node. Links, daemons and Nodes change key by key. Routes and rules are "
            "added. A file, `cni` and `settings` are replaced whole."
        ),
    ] = field(default_factory=Given)
    without: Annotated[Without, _doc("Taken from the file's node first.")] = field(default_factory=Without)
    after: Annotated[
        Text | None, _doc("An earlier case. The agent has seen that node, and remembers what worked.")
    ] = None
    lasting: Annotated[
        Duration | None,
        _doc("How long ago the node changed from `after`. Conditions then wait as they do live."),
    ] = None
    expect: Annotated[Expect, _doc("What the agent should find.")] = field(default_factory=Expect)

    def __post_init__(self) -> None:
        if self.expect == Expect() or self.expect == Expect(others=()):
            raise ValueError("expect: the case expects nothing; give probes, conditions, ready or applies")
        if self.lasting is not None and not self.after:
            raise ValueError("lasting: needs `after`, as a starting agent waits for nothing")


class Cases(Section, frozen=True):
    """Described nodes on which `netready test` runs a profile."""

    api_version: Annotated[Literal["netready/v1"], _doc("The version of this format.")]
    kind: Annotated[Literal["Cases"], _doc("What the file holds.")]
    given: Annotated[Given, _doc("The node that each case starts from.")] = field(default_factory=Given)
    cases: Annotated[tuple[Case, ...], _doc("At least one.")] = ()

    def __post_init__(self) -> None:
        if not self.cases:
            raise ValueError("cases: there is none, so nothing would be tested")
        earlier: set[str] = set()
        for index, case in enumerate(self.cases):
            if case.name in earlier:
                raise ValueError(f"cases[{index}].name: {case.name} appears twice")
            if case.after and case.after not in earlier:
                raise ValueError(f"cases[{index}].after: no earlier case is named {case.after}")
            earlier.add(case.name)
