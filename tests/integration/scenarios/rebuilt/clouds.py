"""AWS VPC CNI and Azure CNI."""

from integration.scenarios.printed import as_printed
from integration.scenarios.rebuilt.rows import (
    Broken,
    Recognised,
    Tolerated,
    add_pod,
    answer,
    dead_daemon,
    frozen_daemon,
    ip,
    kill,
    never_answered,
    remove,
    steps,
    unready_daemon,
)
from lab.rebuilt.agents import (
    AWS_VPC,
    AWS_VPC_BEFORE_1_23,
    AZURE_CNS,
    AZURE_CNS_BY_DEFAULT,
    AZURE_VNET,
    CALICO_ON_AWS,
    CILIUM_ON_AZURE,
    CNS,
    CNS_DEFAULT_HEALTH,
    CNS_HEALTH,
    IPAMD_INTROSPECTION,
    IPAMD_PORT,
    IPAMD_SOCKET,
    NPA_PORT,
    NPA_SOCKET,
)
from lab.rebuilt.calico import FELIX
from lab.rebuilt.daemons import NOT_FOUND, Http
from lab.runtime import BIN_DIR


def pool(*figures):
    return lambda scene: scene.daemons.start(IPAMD_INTROSPECTION, scene.network.pool(*figures))


def pod_rules(verb):
    return lambda scene: scene.node.ip(*scene.network.pod_rules(scene.node, verb))


def leak_rule(scene):
    """Of an earlier pod with this address, on an interface that has since been detached."""
    pod = scene.network.pod_address(scene.node)
    scene.node.ip(f"rule add priority 1535 from {pod} lookup 3")


empty_table = ip("route flush table 2")
CNS_STARTING = Http("internal server error: not ready", 500, "/readyz")

ROWS = [
    Recognised("Calico's policy on AWS", CALICO_ON_AWS),
    dead_daemon("Felix is dead on AWS", CALICO_ON_AWS, FELIX),
    Recognised("AWS VPC CNI", AWS_VPC, covers=("H23", "H24")),
    Tolerated("AWS VPC CNI before 1.23", AWS_VPC_BEFORE_1_23, confined=True),
    Tolerated("ipamd's introspection is off", AWS_VPC, kill(IPAMD_INTROSPECTION)),
    Tolerated("a warm ENI has no routes yet", AWS_VPC, empty_table, covers=("H23",)),
    Tolerated(
        "ipamd's pool is full",
        AWS_VPC_BEFORE_1_23,
        pool(10, 10),
        warning="AddressesLow",
        repair=pool(20, 10),
        covers=("H23",),
    ),
    Tolerated(
        "networkd has removed an AWS pod's rules",
        AWS_VPC,
        pod_rules("delete"),
        given=add_pod,
        warning="PodRulesMissing",
        repair=pod_rules("add"),
        covers=("8",),
    ),
    Broken(
        "ipamd's pool is full and does not grow",
        AWS_VPC,
        pool(10, 10, 300),
        given=pool(10, 9, 300),
        condition="IPAMReady",
        reason="AddressesExhausted",
        names="has not grown",
        covers=("132",),
    ),
    Tolerated(
        "a pod on the primary ENI has a leaked rule",
        AWS_VPC,
        ip("link delete eth1"),
        given=add_pod,
        warning="SourceRuleLeaked",
        repair=as_printed,
        covers=("H61",),
    ),
    Tolerated(
        "a pod on a secondary ENI has a leaked rule, beside a warm ENI",
        AWS_VPC,
        steps(leak_rule, ip("link add eth2 type vxlan id 2 dstport 4790")),
        given=add_pod,
        warning="SourceRuleLeaked",
        repair=as_printed,
        covers=("H61",),
    ),
    never_answered("AWS's network policy agent is not installed", AWS_VPC, NPA_SOCKET),
    dead_daemon("AWS's network policy agent is dead", AWS_VPC, NPA_SOCKET, confined=True, restart=True),
    dead_daemon("AWS's network policy agent is dead on its port", AWS_VPC_BEFORE_1_23, NPA_PORT),
    dead_daemon("ipamd's introspection stops answering", AWS_VPC, IPAMD_INTROSPECTION),
    frozen_daemon("ipamd is frozen", AWS_VPC, IPAMD_SOCKET),
    dead_daemon("ipamd is dead", AWS_VPC, IPAMD_SOCKET),
    dead_daemon("ipamd before 1.23 is dead", AWS_VPC_BEFORE_1_23, IPAMD_PORT, confined=True),
    Broken(
        "ipamd has no address to hand out",
        AWS_VPC,
        pool(0, 0),
        condition="IPAMReady",
        reason="AddressesExhausted",
        names="TotalIPs",
        covers=("25",),
    ),
    Broken(
        "the table of an ENI with pods is empty",
        AWS_VPC,
        empty_table,
        given=add_pod,
        condition="RoutesReady",
        reason="SourceTableEmpty",
        covers=("53",),
    ),
    Recognised("Azure CNI with CNS", AZURE_CNS, covers=("H24",)),
    Recognised("Azure CNI with its own IPAM", AZURE_VNET),
    Recognised("Cilium with Azure's IPAM", CILIUM_ON_AZURE),
    Tolerated(
        "another program has CNS's default health port",
        AZURE_CNS,
        answer(CNS_DEFAULT_HEALTH, NOT_FOUND),
        covers=("H60",),
    ),
    unready_daemon("Azure's CNS is not ready, under Cilium", CILIUM_ON_AZURE, CNS_HEALTH, CNS_STARTING),
    unready_daemon(
        "Azure's CNS is not ready, on its default port",
        AZURE_CNS_BY_DEFAULT,
        CNS_DEFAULT_HEALTH,
        CNS_STARTING,
    ),
    frozen_daemon("Azure's CNS is frozen", AZURE_CNS, CNS),
    dead_daemon("Azure's CNS is dead", AZURE_CNS, CNS),
    dead_daemon("Azure's CNS is dead under Cilium", CILIUM_ON_AZURE, CNS),
    Broken(
        "azure-vnet-ipam is not installed",
        AZURE_VNET,
        remove(f"{BIN_DIR}/azure-vnet-ipam"),
        condition="CNIConfigReady",
        reason="BinaryMissing",
        names="azure-vnet-ipam",
    ),
]
