"""One contract for three hosts: a real kernel and file system, a case's node, and FakeHost."""

import base64
import json
import random
import time
from contextlib import ExitStack
from ipaddress import ip_address, ip_network

import psutil
import pytest
import yaml

from lab.netns import Namespace
from lab.waiting import wait_for
from netready import Address, Hop, Link, Neighbour, Route, Rule, Unreadable
from netready.host.cache import ReadCache
from netready.host.linux.files import LinuxFiles
from netready.host.linux.source import LinuxSource
from netready.host.view import AgentHost
from netready.profiles.values import each
from netready.replay.cases import build
from netready.replay.cases.document import Given, lines_of
from netready.replay.cases.kernel import USUAL_RULES
from netready.replay.cases.layers import Layers
from netready.testing import FakeHost
from netready.util import yamlfile


def layers_of(text):
    said = Layers()
    said.add(given := yamlfile.load(text.encode(), Given, "given"))
    return given, said


class Real:
    """Makes the node with `ip`, from the very lines of the description."""

    def __init__(self, text, root, stack):
        self.namespace, self.source = Namespace(), LinuxSource(LinuxFiles(str(root)), LinuxFiles(""))
        stack.callback(self.namespace.close)
        stack.callback(self.source.close)
        given, _ = layers_of(text)
        self._make_network(given)
        (root / "var").mkdir(parents=True)
        (root / "run").mkdir()
        (root / "var/run").symlink_to("../run")
        for path, file in (given.files or {}).items():
            (target := root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
            if isinstance(file, str):
                target.write_text(file, newline="")
            else:
                target.symlink_to(file.link_to) if file.link_to else target.mkdir()

    def _make_network(self, given):
        links, commands, far_ends = given.links or {}, ["link set lo up"], []
        self.namespace.sysctl("net.ipv4.ip_forward", 1)
        self.namespace.sysctl("net.ipv6.conf.all.forwarding", 1)
        self.namespace.sysctl("net.ipv6.conf.default.addr_gen_mode", 1)
        for index, (name, link) in enumerate(links.items()):
            kind = {
                "veth": f"veth peer name far{index}",
                "vxlan": f"vxlan id {link.vni} dstport {link.port}",
                "bridge": "bridge",
            }[link.kind]
            commands += [f"link add {name} mtu {link.mtu or 1500} type {kind}"]
            commands += [f"link set {name} address {link.mac}"] * bool(link.mac)
            commands += [f"link set {name} master {link.master}"] * bool(link.master)
            far_ends += [f"link set far{index} up"] * (link.kind == "veth" and link.carrier is not False)
        commands += [*far_ends, *(f"link set {name} up" for name in links)]
        for name, link in links.items():
            commands += [
                f"address add {one} dev {name}" + " nodad" * (":" in one) for one in each(link.addresses)
            ]
            commands += [
                f"neighbour add {ip} lladdr {mac} dev {name}" for ip, mac in (link.neighbours or {}).items()
            ]
        commands += [f"route replace {line}" for _, line in lines_of("", given.routes)]
        self.namespace.ip(*commands)
        if rules := "".join(f"rule add {line}\n" for _, line in lines_of("", given.rules)):
            self.namespace.run(f"ip -{6 if '::' in rules else 4} -batch -", input=rules)
        for name, link in links.items():
            for mac, remote in (link.fdb or {}).items():
                self.namespace.run(f"bridge fdb add {mac} dev {name} dst {remote}")
        for name, value in (given.sysctls or {}).items():
            self.namespace.sysctl(name, value)
        self.namespace.ip(*(f"link set {name} down" for name, link in links.items() if link.up is False))
        self._wait_for_ipv6(links)

    def _wait_for_ipv6(self, links):
        """The kernel adds an IPv6 address's local route in the background."""
        wanted = [
            ip for link in links.values() if link.up is not False for ip in each(link.addresses) if ":" in ip
        ]
        wait_for(lambda: all(self.route(ip.partition("/")[0]).kind == "local" for ip in wanted))

    def __getattr__(self, name):
        def read(*arguments):
            return self.namespace.call(lambda: getattr(AgentHost(ReadCache(self.source)), name)(*arguments))

        return read


def described(text):
    return AgentHost(build.node_of(layers_of(text)[1]).cache())


def fake(text):
    """FakeHost takes the values that probes get, so the parsed description can be handed to it."""
    given, said = layers_of(text)
    kernel = build.node_of(said).kernel
    host = FakeHost(
        links=kernel.links.values(),
        addresses=kernel.assigned,
        routes=kernel.routes,
        rules=[one.rule for one in kernel.policy if one not in USUAL_RULES],
        neighbours=kernel.neighbours,
        fdb=kernel.remotes,
        sysctls=kernel.sysctls,
        files={path: text for path, text in (given.files or {}).items() if isinstance(text, str)},
    )
    return AgentHost(host._cache)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        # Only one thread enters the node's namespace, and /proc/net shows that of the main thread.
        patch.setattr(psutil, "PROCFS_PATH", "/proc/thread-self")
        yield lambda text: Real(text, tmp_path_factory.mktemp("root"), stack)


def token(expiry):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": expiry}).encode()).decode().rstrip("=")
    return f"token: header.{claims}.signature"


NODE = f"""
links:
  eth0: {{kind: veth, mac: "02:00:00:00:00:0A", mtu: 9000, addresses: [192.168.1.10/24, "FD00:0::10/64"]}}
  dead0: {{kind: veth, mac: "02:00:00:00:00:0b", carrier: false, addresses: 172.16.0.1/24}}
  down0: {{kind: veth, mac: "02:00:00:00:00:0c", up: false, addresses: [172.17.0.1/24, "fd17::1/64"]}}
  pod0: {{kind: veth}}
  vx0:
    kind: vxlan
    vni: 7
    port: 4789
    mac: "02:00:00:00:00:0d"
    neighbours: {{10.244.1.0: "02:00:00:00:00:AA"}}
    fdb: {{"02:00:00:00:00:AA": 192.168.1.11}}
routes:
  - default via 192.168.1.1 metric 100
  - default via 192.168.1.2 metric 200
  - default via fd00::1
  - 10.244.0.0/16 dev vx0
  - 10.244.1.0/24 via 10.244.1.0 dev vx0 onlink
  - 10.244.0.5 dev pod0
  - blackhole 10.244.0.0/26
  - unreachable 10.1.0.0/16
  - 10.2.0.0/16 dev dead0
  - 10.3.0.0/16 dev down0
  - 10.4.0.0/16 nexthop via 192.168.1.3 nexthop via 172.16.0.3
  - 10.5.0.0/16 dev vx0 table 7
  - 10.6.0.0/16 dev vx0 table 8
  - default dev vx0 table 9
rules:
  - priority 100 to 10.5.0.0/16 lookup 7
  - priority 200 from 10.244.0.5 lookup 9
  - priority 300 to 10.6.0.0/16 fwmark 0x80 lookup 8
sysctls: {{net.ipv4.conf.vx0.forwarding: 0, net.ipv4.ip_local_port_range: "2000   3000"}}
files:
  /etc/acme/b.conf: "é\\r\\n"
  /etc/acme/a.conf: ""
  /etc/acme/sub/c.conf: c
  /etc/acme/expired: "{token(1_000_000_000)}"
  /etc/acme/config.toml: "[cni]\\nconf_dir = '/x'\\n"
  /run/acme/state: ready
  /opt/acme/script: "#!/bin/sh\\n"
"""


def by(link, gateway="", alive=True):
    return (Hop(link, gateway, alive),)


DEFAULT = Route("unicast", "0.0.0.0/0", 254, by("eth0", "192.168.1.1"), 100)
CONTRACT = [
    ("link", ["eth0"], Link("eth0", kind="veth", mtu=9000, mac="02:00:00:00:00:0a")),
    ("link", ["dead0"], Link("dead0", carrier=False, kind="veth", mac="02:00:00:00:00:0b")),
    ("link", ["down0"], Link("down0", up=False, carrier=False, kind="veth", mac="02:00:00:00:00:0c")),
    ("link", ["vx0"], Link("vx0", kind="vxlan", mac="02:00:00:00:00:0d", port=4789, vni=7)),
    ("link", ["none0"], None),
    ("link_names", ["d"], ("dead0", "down0")),
    ("addresses", ["eth0"], (Address("eth0", "192.168.1.10/24"), Address("eth0", "fd00::10/64"))),
    ("addresses", ["down0"], (Address("down0", "172.17.0.1/24"),)),
    ("holders", ["fd00:0:0::10"], (Address("eth0", "fd00::10/64"),)),
    ("holders", ["192.168.1.11"], ()),
    ("route", ["8.8.8.8"], DEFAULT),
    ("route", ["2001:db8::1"], Route("unicast", "::/0", 254, by("eth0", "fd00::1"), 1024)),
    ("route", ["192.168.1.11"], Route("unicast", "192.168.1.0/24", 254, by("eth0"), 0)),
    ("route", ["192.168.1.10"], Route("local", "192.168.1.10/32", 255, by("eth0"), 0)),
    ("route", ["127.0.0.5"], Route("local", "127.0.0.0/8", 255, by("lo"), 0)),
    ("route", ["10.244.1.9"], Route("unicast", "10.244.1.0/24", 254, by("vx0", "10.244.1.0"), 0)),
    ("route", ["10.244.0.9"], Route("blackhole")),
    ("route", ["10.1.0.1"], Route("unreachable")),
    ("route", ["10.2.0.1"], Route("unicast", "10.2.0.0/16", 254, by("dead0", alive=False), 0)),
    ("route", ["10.3.0.1"], DEFAULT),
    ("route", ["172.17.0.9"], DEFAULT),
    (
        "route",
        ["10.4.0.1"],
        Route("unicast", "10.4.0.0/16", 254, by("eth0", "192.168.1.3") + by("dead0", "172.16.0.3", False), 0),
    ),
    ("route", ["10.5.0.1"], Route("unicast", "10.5.0.0/16", 7, by("vx0"), 0)),
    ("route", ["10.6.0.1"], DEFAULT),
    ("route", ["8.8.8.8", "10.244.0.5", "pod0"], Route("unicast", "0.0.0.0/0", 9, by("vx0"), 0)),
    ("route", ["8.8.8.8", "10.244.0.5"], Route("unreachable")),
    ("route", ["8.8.8.8", "10.244.1.5", "vx0"], Route("unreachable")),
    ("route", ["not an address"], Unreadable),
    ("routes_out", ["pod0", 4, 8], (Route("unicast", "10.244.0.5/32", 254, by("pod0"), 0),)),
    ("routes_out", ["pod0", 6, 8], ()),
    ("routes_out", ["down0", 4, 8], ()),
    ("pod_address", ["pod0", 4], "10.244.0.5"),
    ("rules", [6], (Rule(0, 255), Rule(32766, 254))),
    (
        "rules",
        [4],
        (
            Rule(0, 255),
            Rule(100, 7, destination="10.5.0.0/16"),
            Rule(200, 9, source="10.244.0.5/32"),
            Rule(300, 8, destination="10.6.0.0/16", mark=128, narrowed=True),
            Rule(32766, 254),
            Rule(32767, 253),
        ),
    ),
    ("neighbour", ["10.244.1.0", "vx0"], Neighbour("02:00:00:00:00:aa", permanent=True)),
    ("neighbour", ["10.244.1.0", "eth0"], None),
    ("unanswered", ["10.244.1.0", "vx0"], False),
    ("fdb", ["02:00:00:00:00:aa", "vx0"], "192.168.1.11"),
    ("fdb", ["02:00:00:00:00:ab", "vx0"], None),
    ("sysctl", ["net/ipv4/conf/eth0/forwarding"], "1"),
    ("sysctl", ["net/ipv4/conf/vx0/forwarding"], "0"),
    ("sysctl", ["net/ipv4/conf/none0/forwarding"], None),
    ("sysctl", ["net/ipv4/ip_local_port_range"], "2000 3000"),
    ("sysctl", ["kernel/hostname"], Unreadable),
    ("text", ["/etc/acme/b.conf"], "é\r\n"),
    ("text", ["/etc//acme/sub/../b.conf"], "é\r\n"),
    ("text", ["/var/run/acme/state"], "ready"),
    ("text", ["/etc/acme"], None),
    ("contains", ["/run/acme/state", "read"], True),
    ("listing", ["/etc/acme/"], ("a.conf", "b.conf", "config.toml", "expired")),
    ("listing", ["/etc"], ()),
    ("listing", ["/etc/acme/a.conf"], None),
    ("listing", ["/none"], None),
    ("empty_files", ["/etc/acme"], ("a.conf",)),
    ("token_expiry", ["/etc/acme/expired"], 1_000_000_000),
    ("token_expiry", ["/etc/acme/b.conf"], None),
    ("toml", ["/etc/acme/config.toml", (("cni",),), ("conf_dir",)], {"conf_dir": "/x"}),
    ("toml", ["/run/acme/state", ((),), ("version",)], Unreadable),
    ("reached", [time.time() + 86400], False),
    ("server_reached", [1_000_000_000], True),
]


def answer(host, read, arguments):
    try:
        return getattr(host, read)(*arguments)
    except Unreadable:
        return Unreadable


@pytest.fixture(scope="module", params=["real", "case", "FakeHost"])
def host(request, real):
    return {"real": real, "case": described, "FakeHost": fake}[request.param](NODE)


def test_each_read_gives_the_agreed_answer(host):
    answers = [(read, arguments, answer(host, read, arguments)) for read, arguments, _ in CONTRACT]
    assert [one for one in answers if one not in CONTRACT] == []


def test_a_files_size_is_in_bytes_and_a_directory_is_implied(host):
    assert (host.stat("/etc/acme/b.conf").kind, host.stat("/etc/acme/b.conf").size) == ("file", 4)
    assert (host.stat("/etc/acme/sub").kind, host.stat("/etc/acme/none")) == ("directory", None)
    assert host.binary("/opt/acme/script").format == "script"


@pytest.mark.parametrize("make", ["real", "case"])
def test_links_ports_and_directories_that_only_a_case_can_describe(real, make):
    host = {"real": real, "case": described}[make]("""
    links: {br0: {kind: bridge}, veth1: {kind: veth, master: br0}, eth1: {kind: veth, master: br0}}
    files:
      /etc/real/a: text
      /etc/empty: {directory: true}
      /etc/absolute: {linkTo: /etc/real}
      /etc/relative: {linkTo: real/a}
      /etc/dangling: {linkTo: /none}
      /etc/loop: {linkTo: loop}
    """)
    assert (host.port_count("br0"), host.bridge_uplinks("br0")) == (2, ("eth1",))
    assert (host.text("/etc/absolute/a"), host.text("/etc/relative")) == ("text", "text")
    assert (host.stat("/etc/dangling"), host.stat("/etc/loop"), host.listing("/etc/empty")) == (
        None,
        None,
        (),
    )
    assert set(host.listing("/etc")) == {"absolute", "dangling", "loop", "relative"}


SUBNETS = {4: "10.{}.0.{}", 6: "fd00:{}::{}"}


def random_node(dice, family):
    """Few enough ranges, tables and links that they collide often."""

    def address(subnet=None):
        return SUBNETS[family].format(dice.randrange(5) if subnet is None else subnet, dice.choice((1, 2, 9)))

    def prefix():
        lengths = (0, 8, 14, 16, 24, 32) if family == 4 else (0, 16, 30, 32, 64, 128)
        return str(ip_network(f"{address()}/{dice.choice(lengths)}", strict=False))

    def hop():
        index = dice.randrange(3)
        return dice.choice(("", f"via {SUBNETS[family].format(index, 7)} onlink ")) + f"dev eth{index}"

    def route():
        kind = dice.choice(("",) * 6 + ("blackhole", "unreachable", "prohibit", "throw"))
        table = dice.choice(("main", "main", 7, 8))
        return f"{kind} {prefix()} table {table} metric {next(metrics)} {'' if kind else hop()}"

    def rule(priority):
        selectors = [
            f"from {prefix()}",
            "iif eth0",
            "iif lo",
            "fwmark 0x1",
            "oif eth1",
            "not",
            "",
            "",
            "",
            "",
        ]
        actions = ["lookup 7", "lookup 8", "lookup main suppress_prefixlength 0", "prohibit", "goto 32766"]
        return f"priority {priority} {dice.choice(selectors)} to {prefix()} {dice.choice(actions)}"

    metrics = iter(dice.sample(range(1, 200), 12))
    states = ({}, {}, {}, {"carrier": False}, {"up": False})
    width = 24 if family == 4 else 64
    links = {
        f"eth{index}": {"kind": "veth", "addresses": f"{SUBNETS[family].format(index, 1)}/{width}"}
        | (dice.choice(states) if index else {})
        for index in range(3)
    }
    switches = {
        f"net.ipv{family}.conf.all.ignore_routes_with_linkdown": 1,
        "net.ipv4.conf.eth0.forwarding": 0,
    }
    switches["net.ipv4.conf.all.rp_filter"] = dice.choice((1, 2))
    given = {
        "links": links,
        "routes": [route() for _ in range(12)],
        "rules": [rule(100 * (index + 1)) for index in range(dice.choice((0, 2, 5)))],
        "sysctls": {name: value for name, value in switches.items() if dice.random() < 0.25},
    }
    ends = (lambda: (), lambda: (address(),), lambda: (address(), "eth0"))
    return yaml.safe_dump(given), [(str(ip_address(address())), *dice.choice(ends)()) for _ in range(40)]


@pytest.mark.parametrize("family", [4, 6])
@pytest.mark.parametrize("seed", range(10))
def test_random_routes_and_rules_are_looked_up_as_the_kernel_does(real, family, seed):
    text, lookups = random_node(random.Random(seed), family)
    kernel, case = real(text), described(text)

    def of_the_kernel(lookup):
        """Older kernels have an error of their own for a packet that rp_filter drops."""
        try:
            return kernel.route(*lookup)
        except Unreadable as error:
            assert "cross-device" in str(error)
            return Route("blackhole")

    differing = {
        lookup: (theirs, ours)
        for lookup in lookups
        if (theirs := of_the_kernel(lookup)) != (ours := case.route(*lookup))
    }
    assert differing == {}, text


def test_what_ip_prints_can_be_pasted_into_a_case(real):
    kernel, given = real(NODE), yaml.safe_load(NODE)
    kernel.namespace.ip("route append 192.168.1.0/24 dev pod0", "route add unreachable fd99::/64")
    given["routes"] = "".join(kernel.namespace.run(f"ip -{family} route show table all") for family in (4, 6))
    given["links"] |= {name: {} for name in kernel.link_names("far")}
    given["rules"] = kernel.namespace.run("ip rule")
    case = described(yaml.safe_dump(given))
    asked = [row[:2] for row in CONTRACT if row[0] in ("route", "rules")] + [("route", ["fd99::1"])]
    assert [answer(case, *one) for one in asked] == [answer(kernel, *one) for one in asked]
