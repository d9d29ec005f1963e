"""Each kind of probe, against the real kernel: its fault, its repair, and a look-alike."""

import os
import time

import pytest

from integration.vendoring import ProbeDir, daemon, probes_of, profile, wait_for_probe

QUICK = {"interval": "100ms"}


@pytest.fixture
def probing(lab, node):
    """Starts an agent with these probes, and gives a way to wait for one's result."""

    def start(config=None, **probes):
        directory = ProbeDir(acme=profile(*({"name": name} | probe for name, probe in probes.items())))
        agent = lab.start_agent(node, config, flags=directory.flags)

        def expect(name, result, reason=None, saying=""):
            return wait_for_probe(agent, f"acme/{name}", result, reason, saying)

        expect.agent = agent
        return expect

    return start


def test_link_and_address(node, probing):
    expect = probing(
        link={"link": {"name": "acme0", "minMtu": 1400}},
        pattern={"anyOf": [{"link": {"name": "wg*"}}, {"link": {"name": "acme?"}}]},
        main={"rule": {"from": "0.0.0.0/0", "table": "main"}},
        idle={"link": {"name": "acme0", "carrier": False}},
        address={"requires": "idle", "address": {"link": "acme0", "within": "${node.podCIDR}"}},
    )
    expect("link", "fail", "LinkMissing")
    expect("pattern", "fail", "LinkMissing")
    expect("main", "pass")
    expect("address", "unknown", "PrerequisiteFailed", saying="acme/idle")
    node.ip("link add acme0 type veth peer name other0")
    expect("link", "fail", "LinkDown")
    node.ip("link set acme0 up", "address add 172.31.0.1/32 dev acme0")
    expect("link", "fail", "NoCarrier")
    expect("idle", "pass")
    expect("address", "fail", "AddressMissing")
    node.ip(
        "link set other0 up", "link set acme0 mtu 1399", f"address add {node.pod_cidrs[4][0]}/32 dev acme0"
    )
    expect("link", "fail", "MTUTooSmall")
    node.ip("link set acme0 mtu 1400")
    expect("link", "pass")
    expect("address", "pass")
    expect("pattern", "pass")


def test_route_rule_and_neighbour(node, probing):
    gateway = node.gateways[4]
    expect = probing(
        range={"route": {"to": "10.77.0.0/16"}},
        via={"route": {"to": "10.77.0.0/16", "via": str(gateway), "table": 7}},
        anywhere={"route": {"to": "0.0.0.0/0"}},
        rule={"rule": {"to": "10.77.0.0/16", "table": 7}},
        neighbour={"neighbour": {"ip": "10.77.0.1", "link": "eth0", "mac": "02:00:00:00:00:AA"}},
    )
    expect("range", "fail", "RouteMissing", saying="default via")
    expect("anywhere", "pass")
    expect("rule", "fail", "RuleMissing")
    expect("neighbour", "fail", "NeighbourMissing")
    node.ip(
        f"route add 10.76.0.0/15 via {gateway}", "neighbour add 10.77.0.1 lladdr 02:00:00:00:00:bb dev eth0"
    )
    expect("range", "pass")
    expect("via", "fail")
    expect("neighbour", "fail", "NeighbourWrong")
    node.ip(f"route add 10.77.0.0/16 via {gateway} table 7", "rule add to 10.77.0.0/16 lookup 7")
    node.ip("neighbour replace 10.77.0.1 lladdr 02:00:00:00:00:aa dev eth0")
    for name in ("via", "rule", "neighbour"):
        expect(name, "pass")


def test_sysctl(node, probing):
    node.sysctl("net.core.somaxconn", 100)
    expect = probing(
        announced={"sysctl": {"name": "net.ipv4.conf.acme.1.rp_filter", "value": [1, 2]}},
        silent=QUICK | {"sysctl": {"name": "net.core.somaxconn", "min": 200}},
    )
    expect("announced", "fail", "SysctlMissing")
    expect("silent", "fail", "SysctlWrong")
    node.ip("link add acme.1 type bridge")
    expect("announced", "fail", "SysctlWrong")
    node.sysctl("net.ipv4.conf.acme/1.rp_filter", 2)
    node.sysctl("net.core.somaxconn", 200)
    expect("announced", "pass")
    expect("silent", "pass")


def test_a_report_file_expires_with_no_event_to_say_so(node, probing):
    path = "/run/acme/${node.name}/report"
    expect = probing(report={"file": {"path": path, "maxAge": "1h", "contains": "ok"}})
    expect("report", "fail", "FileMissing")
    path = path.replace("${node.name}", node.name)
    node.write(path, "starting")
    expect("report", "fail", "FileContentWrong")
    node.write(path, "ok")
    expect("report", "pass")
    os.utime(node.path(path), (time.time() - 3599,) * 2)
    expect("report", "fail", "FileStale")
    node.path(path).touch()
    expect("report", "pass")


def test_sockets_and_http(node, probing):
    path, address = "/run/acme/api.sock", ("127.0.0.1", 9000)
    expect = probing(
        unix=QUICK | {"socket": {"path": path}},
        tcp=QUICK | {"socket": {"port": 9000}},
        http=QUICK | {"http": {"url": "http://localhost:9000/ready", "contains": "ok"}},
        over_unix=QUICK | {"http": {"url": "http://acme/ready", "socket": path}},
    )
    names = ("unix", "tcp", "http", "over_unix")
    with daemon(node, address, body=b"ok" * 2_000_000) as server, daemon(node, path):
        for name in names:
            expect(name, "pass")
        server.status = 503
        expect("http", "fail", "DaemonNotReady")
        server.status = 302
        expect("http", "pass")
    assert node.path(path).is_socket()
    for name in names:
        expect(name, "fail", "DaemonUnreachable", saying="refused")


def test_only_this_node_is_reached_unless_the_operator_allows_more(lab, node, probing):
    peer = lab.add_node()
    own, other = str(node.addresses[4]), str(peer.addresses[4])
    with daemon(node, (own, 9000)), daemon(peer, (other, 9000)) as remote:
        expect = probing(
            own={"http": {"url": "http://${node.ip}:9000/"}},
            http={"http": {"url": f"http://{other}:9000/"}},
            tcp={"socket": {"host": other, "port": 9000}},
        )
        expect("own", "pass")
        expect("http", "unknown", "TargetNotAllowed")
        expect("tcp", "unknown", "TargetNotAllowed")
        assert remote.requests == 0
        expect.agent.configure({"probes": {"allowTargets": [f"{other}/32"]}})
        expect("http", "pass")
        expect("tcp", "pass")


def shell(script, **more):
    return {"exec": {"command": ["sh", "-c", script]}, "timeout": "30s"} | more


def test_exec_speaks_node_problem_detectors_protocol(probing):
    expect = probing(
        good=shell("echo all is well"),
        bad=shell("echo ' it broke '; echo noise >&2; exit 1"),
        odd=shell("exit 2"),
        killed=shell("kill -9 $$"),
        slow=shell("sleep 1000", timeout="200ms"),
        lacking=shell("acmectl status || exit 1"),
        careful=shell("command -v acmectl || echo /usr/sbin/acmed is down; exit 1"),
        absent={"exec": {"command": ["/no/such/program"]}},
        literal={"exec": {"command": ["echo", "$HOME; `id` $${x}", "${config.ipam.ranges[0][0].subnet}"]}},
        clean={"exec": {"command": ["env"], "env": {"NETWORK": "${network.name}"}}},
    )
    assert expect("good", "pass")["message"] == "all is well"
    assert expect("bad", "fail", "CommandFailed")["message"] == "it broke"
    expect("careful", "fail", "CommandFailed")
    for name, reason in {
        "odd": "CommandUndecided",
        "killed": "CommandUndecided",
        "slow": "TimedOut",
        "absent": "CommandNotRun",
        "lacking": "CommandNotRun",
    }.items():
        expect(name, "unknown", reason)
    assert expect("literal", "pass")["message"].startswith("$HOME; `id` ${x} 10.244.")
    variables = dict(line.split("=", 1) for line in expect("clean", "pass")["message"].split("\\n"))
    assert (sorted(variables), variables["NETWORK"]) == (
        ["HOST_ROOT", "NETWORK", "PATH", "TMPDIR"],
        "kindnet",
    )


def test_a_fact_that_the_node_lacks_skips_the_probe(probing):
    expect = probing(
        absent={"link": {"name": "${config.tunnel}"}}, default={"link": {"name": "${config.tunnel:-eth0}"}}
    )
    expect("absent", "skipped", "FactMissing")
    expect("default", "pass")
    assert (
        probes_of(expect.agent.wait_until_ready().status())["acme/absent"]["message"]
        == "this node has no config.tunnel"
    )
