"""AWS VPC CNI and Azure CNI."""

from integration.scenarios.rebuilt.rows import (
    Broken,
    Recognised,
    Tolerated,
    add_pod,
    dead_daemon,
    ip,
    kill,
    remove,
)
from lab.rebuilt.agents import (
    AWS_VPC,
    AWS_VPC_BEFORE_1_23,
    AZURE_CNS,
    AZURE_VNET,
    CILIUM_ON_AZURE,
    CNS,
    IPAMD_INTROSPECTION,
    IPAMD_PORT,
    IPAMD_SOCKET,
)
from lab.runtime import BIN_DIR


def pool(total, assigned):
    return lambda scene: scene.daemons.start(IPAMD_INTROSPECTION, scene.network.pool(total, assigned))


def pod_rules(verb):
    return lambda scene: scene.node.ip(*scene.network.pod_rules(scene.node, verb))


empty_table = ip("route flush table 2")

ROWS = [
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
