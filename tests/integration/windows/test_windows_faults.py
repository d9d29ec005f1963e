"""Each fault of a Windows node, its recovery, and the healthy state most like it. One agent sees them all.

A pool turns its taints on. It resyncs only once an hour, so each verdict shows that its polling works.
"""

import contextlib
import json

import pytest

from lab import wine
from lab.nodeobject import ago
from lab.rebuilt.daemons import Daemons, Http
from lab.waiting import wait_for
from lab.wine import BIN_DIR, CONF_DIR, CONFIG, CONFIG_FILE, CONTAINERD, program
from netready import names

TAINTING = {"pools": [{"name": "windows", "nodeSelector": wine.LABELS, "taints": {"enabled": True}}]}
POD_NETWORK = {"Name": "cbr0", "Type": "L2Bridge"}
CONDITIONS = {"PodNetworkReady", "HostNetworkReady", "CNIConfigReady"}
CNI_TABLE = '[plugins."io.containerd.grpc.v1.cri".cni]'


@pytest.fixture(scope="module")
def shared_agent(shared_lab, prefix):
    try:
        with wine.windows_node(shared_lab, prefix) as node:
            yield wine.add_agent(shared_lab, node, prefix, TAINTING).start()
    finally:
        shared_lab.reset()


@pytest.fixture
def agent(shared_agent, prefix):
    """Every test ends with the node as it was, and so shows the recovery from whatever it broke."""
    wait_until_healthy(shared_agent)
    yield shared_agent
    prefix.install_cni()
    kept = {prefix.drive / CONFIG_FILE, *(prefix.drive / BIN_DIR / f"{name}.exe" for name in wine.PLUGINS)}
    for path in list((prefix.drive / CONTAINERD).rglob("*")):
        if path.is_file() and path not in kept:
            path.unlink()
    prefix.set_hns(POD_NETWORK)
    shared_agent.node.configure_uplink()
    shared_agent.configure(TAINTING)
    wait_until_healthy(shared_agent)
    assert "Traceback" not in shared_agent.log()


def wait_until_healthy(agent):
    agent.wait_for_status(
        lambda status: status["ready"] and {one["result"] for one in status["probes"]} <= {"pass", "skipped"},
        "every probe to pass",
    )
    agent.node.object.wait_for_condition("PodNetworkReady", "True")
    wait_until_open(agent)


def wait_for_probe(agent, name, result, saying=""):
    def probe(status):
        return next(one for one in status["probes"] if one["name"].endswith(f"/{name}"))

    def has_it(status):
        return probe(status)["result"] == result and saying in probe(status)["message"]

    return probe(agent.wait_for_status(has_it, f"{name} to say {result} {saying}"))


def wait_until_open(agent):
    agent.wait_for_verdict("PodNetworkReady", "True")
    agent.node.object.wait_for_taints()


def hurry(agent):
    """HNS and kube-proxy are asked every ten seconds, or at each resync if that is sooner."""
    agent.configure(TAINTING | {"timing": {"resync": "500ms"}})


def test_a_healthy_node_has_only_the_conditions_that_apply(agent):
    def published():
        return {name.removeprefix("netready/") for name in agent.node.object.conditions()} - {"Ready"}

    wait_for(lambda: published() == CONDITIONS, "those conditions alone", explain=published)
    assert agent.status()["cni"]["plugins"] == ["flannel", "win-bridge"]
    assert 'netready_condition{condition="netready/CNIConfigReady"' in agent.get("/metrics")[1]


FILE_FAULTS = {
    "a deleted plugin": ({f"{BIN_DIR}/flannel.exe": None}, "BinaryMissing", "flannel"),
    "a deleted IPAM plugin": ({f"{BIN_DIR}/host-local.exe": None}, "BinaryMissing", "IPAM of win-bridge"),
    "Calico without its IPAM plugin": (
        {
            f"{BIN_DIR}/calico.exe": program,
            CONFIG_FILE: CONFIG | {"type": "calico", "ipam": {"type": "calico-ipam"}},
        },
        "BinaryMissing",
        "calico-ipam",
    ),
    "half a plugin": (
        {f"{BIN_DIR}/win-bridge.exe": lambda: program()[:4096]},
        "BinaryNotRunnable",
        "truncated",
    ),
    "a plugin for Linux": ({f"{BIN_DIR}/flannel.exe": b"\x7fELF"}, "BinaryNotRunnable", "neither a program"),
    "a plugin with no .exe": (
        {f"{BIN_DIR}/flannel": program, f"{BIN_DIR}/flannel.exe": None},
        "BinaryNotRunnable",
        "lacks .exe",
    ),
    "an extension in upper case": (
        {f"{CONF_DIR}/20-flannel.CONF": CONFIG, CONFIG_FILE: None},
        "ConfigMissing",
        "C:/Program Files/containerd/cni/conf",
    ),
    "a byte order mark": ({CONFIG_FILE: "\ufeff" + json.dumps(CONFIG)}, "ConfigInvalid", "byte order mark"),
    "UTF-16, as PowerShell writes": (
        {CONFIG_FILE: json.dumps(CONFIG).encode("utf-16")},
        "ConfigInvalid",
        "UTF-16",
    ),
    "a bad file that comes first": ({f"{CONF_DIR}/0-nat.json": "{"}, "ConfigInvalid", "does not fall back"),
    "a range that no ADD can use": (
        {
            CONFIG_FILE: CONFIG
            | {"type": "win-bridge", "ipam": {"type": "host-local", "subnet": "10.0.0.0/32"}}
        },
        "ConfigUnusable",
        "too small",
    ),
}


def change(prefix, files):
    for path, content in files.items():
        if content is None:
            prefix.remove(path)
        else:
            prefix.write(path, content() if callable(content) else content)


@pytest.mark.parametrize(("files", "reason", "words"), FILE_FAULTS.values(), ids=FILE_FAULTS)
def test_a_fault_of_the_cnis_files_gates_the_node(agent, prefix, files, reason, words):
    change(prefix, files)

    agent.node.object.wait_for_condition("CNIConfigReady", "False", reason, words)
    agent.node.object.wait_for_taints("netready/cni")
    remedies = [probe["remedy"] for probe in agent.status()["probes"] if probe["result"] == "fail"]
    assert remedies and not any("as root" in remedy for remedy in remedies)


def test_files_that_only_look_wrong_leave_the_node_open(agent, prefix):
    aks = {"name": "azure", "cniVersion": "0.3.0", "plugins": [{"type": "Azure-VNet"}]}
    aks["plugins"].append({"type": "azure-vnet", "ipam": {"type": "azure-cns"}})
    files = {
        # The file without .exe is passed over, and so are the later config and the one in upper case.
        f"{BIN_DIR}/azure-vnet": "not a program",
        f"{BIN_DIR}/AZURE-VNET.EXE": program() + b"a signature",
        f"{CONF_DIR}/99-bad.conf": "{",
        f"{CONF_DIR}/00-bad.CONF": "{",
        f"{CONF_DIR}/05-azure.conflist": json.dumps(aks, indent=1).replace("\n", "\r\n"),
    }
    change(prefix, files)

    wait_for_probe(agent, "binaries", "pass", "Azure-VNet")
    wait_until_healthy(agent)


def test_antrea_needs_no_ipam_plugin(agent, prefix):
    antrea = CONFIG | {"type": "antrea", "ipam": {"type": "host-local"}}
    change(prefix, {f"{BIN_DIR}/antrea.exe": program, CONFIG_FILE: antrea, f"{BIN_DIR}/host-local.exe": None})

    assert (
        wait_for_probe(agent, "binaries", "pass", "antrea")["message"]
        == "the plugins that the config needs are installed: antrea"
    )


def test_containerds_config_moves_the_directories(agent, prefix):
    prefix.install_cni("k/netconf", "k/bin")
    prefix.write(
        f"{CONTAINERD}/cni.toml", f"{CNI_TABLE}\r\nconf_dir = 'c:\\k\\netconf'\r\nbin_dir = '/k/bin'\r\n"
    )
    prefix.write(f"{CONTAINERD}/config.toml", "\ufeffversion = 2\r\nimports = ['.\\cni*.toml']\r\n")
    wait_for_probe(agent, "config", "pass", "C:/k/netconf/10-flannel.conf")

    prefix.remove("k/bin/flannel.exe")

    agent.node.object.wait_for_condition("CNIConfigReady", "False", "BinaryMissing", "C:/k/bin")


def test_a_pool_moves_the_directories(agent, prefix):
    prefix.install_cni("k/netconf", "k/bin")
    pool = TAINTING["pools"][0] | {"cni": {"confDir": "c:\\k\\netconf", "binDirs": ["C:\\k\\bin"]}}

    agent.configure({"pools": [pool]})

    wait_for_probe(agent, "config", "pass", "C:/k/netconf/10-flannel.conf")
    assert agent.status()["cni"]["binDirs"] == ["C:/k/bin"]
    wait_until_healthy(agent)


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("address flush dev eth0", "NodeAddressMissing"),
        ("link set eth0 down", "UplinkDown"),
    ],
)
def test_a_fault_of_the_nodes_own_network_is_found(agent, command, reason):
    agent.node.ip(command)

    # Such a node cannot reach the API server, so only the agent itself can be asked.
    agent.wait_for_verdict("HostNetworkReady", "False", reason)


def test_a_lost_route_to_the_api_server_is_found(agent):
    # The route that stays stands for those of the loopback, which Windows always lists and Wine does not.
    agent.node.ip("route flush dev eth0", "route add 192.0.2.0/24 dev eth0")

    agent.wait_for_verdict("HostNetworkReady", "False", "APIServerUnroutable")
    # The subnet's own route comes back only with the address.
    agent.node.ip("address flush dev eth0")


def test_a_node_needs_no_default_route_and_no_other_link(agent, prefix):
    agent.node.ip("route del default", "link add spare type veth", "address add 192.0.2.7/24 dev spare")
    try:
        # The agent polls its network as often as its files, so this shows that it has looked since.
        for name in ("05-first.conf", "01-second.conf"):
            prefix.write(f"{CONF_DIR}/{name}", CONFIG)
            wait_for_probe(agent, "config", "pass", name)
        wait_until_open(agent)
    finally:
        agent.node.ip("link del spare")


def test_kube_proxys_own_word_counts_and_its_silence_only_warns(agent):
    hurry(agent)
    with contextlib.closing(Daemons(agent.node)) as daemons:
        daemons.start(10256, Http('{"lastUpdated": "now", "nodeEligible": false}', 503))
        wait_for_probe(agent, "kube-proxy", "pass")
        wait_until_open(agent)

        daemons.start(10256, Http('{"lastUpdated": "long ago"}', 503))
        agent.node.object.wait_for_condition("ConnectivityReady", "False", "KubeProxyUnhealthy")
        agent.node.object.wait_for_taints("netready/datapath")

        daemons.start(10256, Http('{"lastUpdated": "now"}'))
        wait_until_healthy(agent)

    wait_for_probe(agent, "kube-proxy", "warn", "refused")
    wait_until_open(agent)
    forget(agent, "kubeProxy")


def forget(agent, word):
    def remembered():
        return agent.node.object.get()["metadata"]["annotations"].get(names.MEMORY_ANNOTATION, "")

    wait_for(lambda: word in remembered(), "the agent to store its memory")
    agent.node.object.patch({"metadata": {"annotations": {names.MEMORY_ANNOTATION: None}}})


@pytest.mark.parametrize(
    ("behaviour", "words"), [({"error": 0x800706BA}, "error 0x800706ba"), ({"hangs": True}, "timed out")]
)
def test_an_hns_that_does_not_answer_only_warns(agent, prefix, behaviour, words):
    hurry(agent)

    prefix.set_hns(POD_NETWORK, **behaviour)

    # The first warning must be this one, and not the wait for an answer.
    assert words in wait_for_probe(agent, "hns", "warn")["message"]
    agent.node.object.wait_for_condition("PodNetworkReady", "True", saying="HNSUnreachable")
    wait_until_open(agent)


def test_only_a_pod_network_that_hns_once_had_is_missed(agent, prefix):
    def has(*networks):
        return lambda status: any(
            one["evidence"].get("networks") == list(networks) for one in status["probes"]
        )

    hurry(agent)
    overlay, vanishing = (
        {"Name": "Calico", "Type": "Overlay"},
        {"Name": "brief", "Type": "Overlay", "vanishes": True},
    )
    prefix.set_hns(
        POD_NETWORK, overlay, vanishing, {"Name": "nat"}, {"Name": "Default Switch", "Type": "ICS"}
    )
    agent.wait_for_status(has("Calico", "cbr0"), "both pod networks to be seen")

    prefix.set_hns(POD_NETWORK)

    assert wait_for_probe(agent, "hns-networks", "warn")["message"].endswith("has lost Calico")
    agent.node.object.wait_for_condition("PodNetworkReady", "True", saying="HNSNetworkMissing")
    wait_until_open(agent)
    forget(agent, "Calico")


def test_a_sandbox_failure_only_warns_and_an_old_one_does_not(agent):
    def tell(seconds):
        agent.node.object.patch(
            {"metadata": {"annotations": {names.SANDBOX_FAILED_ANNOTATION: ago(seconds)}}}
        )

    tell(0)
    agent.node.object.wait_for_condition("PodNetworkReady", "True", saying="PodAddFailedAlone")
    wait_until_open(agent)

    tell(601)
    wait_for_probe(agent, "sandboxes", "skipped")
