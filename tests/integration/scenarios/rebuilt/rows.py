"""Rows for reconstructions. They start the CNI's stand-in daemons, and measure where packets can flow."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import yaml

from fulllab.helm import CHART
from integration.scenarios.table import POLLING, Row, Scene, nothing, remedy_for
from lab.nodeobject import conditions_by_type
from lab.rebuilt.base import kubeconfig
from lab.rebuilt.daemons import FROZEN, Daemons
from lab.truth import Outcome, measure
from lab.waiting import wait_for

# Whether br_netfilter is loaded is up to the machine, and a pod that is only a link has no lease.
_BESIDE_THE_POINT = {"BridgeNetfilterOff", "LeasesForgotten"}


@dataclass(frozen=True)
class Stage(Scene):
    daemons: Daemons


def ip(*commands):
    """A step that runs these, with `node`, `peer` and `network` to format them."""
    return lambda scene: scene.node.ip(
        *(text.format(node=scene.node, peer=scene.peer, network=scene.network) for text in commands)
    )


def steps(*each):
    def all_of_them(scene):
        for step in each:
            step(scene)

    return all_of_them


def remove(path):
    return lambda scene: scene.node.remove(path)


def kill(address):
    return lambda scene: scene.daemons.kill(address)


def answer(address, how):
    return lambda scene: scene.daemons.start(address, how)


def sysctl(name, value):
    return lambda scene: scene.node.sysctl(name, value)


def add_pod(scene):
    scene.network.add_pod(scene.node)


def restart_cni(scene):
    scene.lab.restore(scene.node)
    for address, body in scene.network.listeners(scene.node).items():
        scene.daemons.start(address, body)


def put_peer_behind_gateway(scene):
    scene.node.ip(f"route add {scene.peer.addresses[4]} via {scene.node.gateways[4]}")


def default_mounts():
    platforms = yaml.safe_load((CHART / "platforms.yaml").read_text())
    preset = platforms["presets"]["kubeadm"]
    return [*platforms["common"], *preset["paths"], *preset["runtimeConfig"]]


@dataclass(frozen=True, kw_only=True)
class RebuiltRow(Row):
    confined: bool = False  # whether the agent sees only what the chart mounts by default

    measured = False

    def run(self, lab):
        nodes = lab.add_nodes(1 + self.peers, self.network, self.families)
        with contextlib.ExitStack() as stack:
            daemons = [stack.enter_context(contextlib.closing(Daemons(node))) for node in nodes]
            for node, own in zip(nodes, daemons, strict=True):
                for address, body in self.network.listeners(node).items():
                    own.start(address, body)
            scene = Stage(lab, nodes[0], nodes[1:], daemons[0])
            self.given(scene)
            self.play(scene)

    def agent(self, scene, **options):
        environment = {"NETREADY_HOST_MOUNTS": ":".join(default_mounts())} if self.confined else None
        config = POLLING | self.config
        return scene.lab.agent(scene.node, config, environment=environment, **options)

    def expect_ready(self, agent, warning=None):
        code, report = agent.check()
        odd = [probe for probe in report["probes"] if probe["result"] in ("warn", "fail", "unknown")]
        assert {probe["reason"] for probe in odd} - _BESIDE_THE_POINT == {warning} - {None}, odd
        assert (code, report["ready"]) == (0, True), odd
        return report

    def expect_truth(self, scene, expected):
        if self.network.carries_packets and expected:
            truth = measure(scene.node, scene.peers, patience=30 if expected is Outcome.WORKS else 0.5)
            assert truth.outcome is expected, truth.detail


@dataclass(frozen=True, kw_only=True)
class Recognised(RebuiltRow):
    """The right profiles apply and find nothing: before the first pod, after it, and with no cluster."""

    def play(self, scene):
        agent = self.agent(scene)
        report = self.expect_ready(agent)
        assert sorted(report["cni"]["profiles"]) == sorted(self.network.profiles)
        add_pod(scene)
        self.expect_ready(agent)
        self.expect_ready(self.agent(scene, credentials=None))
        self.expect_truth(scene, Outcome.WORKS)


@dataclass(frozen=True, kw_only=True)
class Tolerated(RebuiltRow):
    """The node stays ready, with this warning and no other. A `repair` must end the warning."""

    warning: str | None = None
    repair: Callable = nothing
    absent: str | None = None  # a condition that nothing has tested
    truth: Outcome | None = Outcome.WORKS  # None where the lab has no router to carry the traffic

    def play(self, scene):
        agent = self.agent(scene)
        self.mutation(scene)
        report = self.expect_ready(agent, self.warning)
        assert f"netready/{self.absent}" not in conditions_by_type(report)
        self.expect_truth(scene, self.truth)
        if self.repair is not nothing:
            self.repair(replace(scene, remedy=remedy_for(report, self.warning) if self.warning else ""))
            self.expect_ready(agent)


@dataclass(frozen=True, kw_only=True)
class Broken(RebuiltRow):
    """A running agent must taint the node for the mutation, and lift the taint after the repair."""

    condition: str
    reason: str
    names: str = ""  # what the condition's message must mention
    repair: Callable = restart_cni
    truth: Outcome | None = None  # None where only a stand-in would say so
    restart: bool = False  # whether a new agent must come to the same verdict

    def play(self, scene):
        node = scene.node
        agent = self.agent(scene).start().wait_until_ready()

        self.mutation(scene)
        node.object.wait_for_condition(self.condition, "False", self.reason, saying=self.names)
        wait_for(node.object.taints, "the taint")
        remedy = remedy_for(agent.wait_for_status(self._fails, "the failure"), self.reason)
        self.expect_truth(scene, self.truth)
        if self.restart:
            agent.stop()
            agent = self.agent(scene).start()
            agent.wait_for_status(self._fails, "the same failure after a restart")

        self.repair(replace(scene, remedy=remedy))
        agent.wait_until_ready()
        node.object.wait_for_taints()
        self.expect_truth(scene, Outcome.WORKS)

    def _fails(self, status):
        return ("fail", self.reason) in [(probe["result"], probe["reason"]) for probe in status["probes"]]


class MeasuredRecognised(Recognised):
    measured = True


class MeasuredTolerated(Tolerated):
    measured = True


class MeasuredBroken(Broken):
    measured = True


def dead_daemon(name, network, address, **more):
    more = {"covers": ("1",), "names": str(address)} | more
    return Broken(
        name, network, kill(address), condition="CNIPluginReady", reason="DaemonUnreachable", **more
    )


def frozen_daemon(name, network, address):
    return Broken(
        name,
        network,
        answer(address, FROZEN),
        condition="CNIPluginReady",
        reason="DaemonUnreachable",
        names="timed out",
        covers=("130",),
    )


def unready_daemon(name, network, address, how):
    return Broken(
        name,
        network,
        answer(address, how),
        condition="CNIPluginReady",
        reason="DaemonNotReady",
        names=f"{address}{how.path} answers with status {how.status}",
        covers=("131",),
    )


def never_answered(name, network, address, **more):
    more = {"warning": "DaemonUnreachable", "covers": ("H60",)} | more
    return Tolerated(name, network, kill(address), **more)


def link_down(name, network, link, **more):
    mutation = ip(f"link set {link} down")
    return Broken(name, network, mutation, condition="InterfacesReady", reason="LinkDown", names=link, **more)


def link_missing(name, network, link, **more):
    mutation = ip(f"link delete {link}")
    return Broken(
        name, network, mutation, condition="InterfacesReady", reason="LinkMissing", names=link, **more
    )


def routes_lost(name, network, mutation, kind=Broken, **more):
    return kind(name, network, mutation, condition="RoutesReady", reason="PeerRoutesMissing", **more)


def file_missing(name, network, path, **more):
    return Broken(
        name, network, remove(path), condition="CNIPluginReady", reason="FileMissing", names=path, **more
    )


def token_expired(name, network, path):
    def expire(scene):
        scene.node.write(path, kubeconfig(seconds_left=-3600))

    return Broken(
        name, network, expire, condition="CNIPluginReady", reason="TokenExpired", names=path, covers=("9",)
    )


lose_peer_route = ip("route delete {peer.pod_cidrs[4]}")
