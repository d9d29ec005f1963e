import json
import re
import sys
import tomllib

import pytest
import yaml

from fulllab import helm
from fulllab.helm import CHART, only, render
from fulllab.prepare import PINS, REPOSITORY
from lab import tools
from lab.process import run
from netready.engine.formats import parse_settings
from netready.version import __version__

PRESETS = ["kubeadm", "kind", "k3s", "rke2", "microk8s", "gke", "eks", "aks", "openshift", "talos"]
CLUSTER_SCOPED = re.compile("ClusterRole.*|ValidatingAdmissionPolicy.*|Namespace|Priority.*|FlowSchema")


def agent_pod(values=None):
    return only(render(values), "DaemonSet")["spec"]["template"]["spec"]


def host_paths(pod):
    return [volume["hostPath"]["path"] for volume in pod["volumes"] if "hostPath" in volume]


def test_the_agent_runs_on_every_linux_node_whatever_its_taints():
    pod = agent_pod()

    assert pod["hostNetwork"] is True
    assert pod["tolerations"] == [{"operator": "Exists"}]
    assert pod["nodeSelector"] == {"kubernetes.io/os": "linux"}
    assert pod["priorityClassName"] == "system-node-critical"


def test_tolerations_replace_the_default_and_selectors_add_to_it():
    tolerations = [{"key": "netready/cni", "operator": "Exists"}]

    pod = agent_pod({"tolerations": tolerations, "nodeSelector": {"pool": "edge"}})

    assert pod["tolerations"] == tolerations
    assert pod["nodeSelector"] == {"kubernetes.io/os": "linux", "pool": "edge"}


@pytest.mark.parametrize(
    ("kind", "name", "containers"),
    [
        ("DaemonSet", "netready", "containers"),
        ("DaemonSet", "netready-canary", "containers"),
        ("DaemonSet", "netready-trial", "containers"),
        ("Job", "netready-cleanup", "containers"),
    ],
)
def test_containers_are_confined(kind, name, containers):
    pod = only(render(), kind, name)["spec"]["template"]["spec"]
    (container,) = pod[containers]
    security = container["securityContext"]

    assert not {"hostPID", "hostIPC"} & pod.keys()
    assert (security["privileged"], security["allowPrivilegeEscalation"]) == (False, False)
    assert security["capabilities"] == {"drop": ["ALL"]}
    assert security["readOnlyRootFilesystem"] is True
    assert security["seccompProfile"] == {"type": "RuntimeDefault"}
    assert container["resources"].keys() == {"requests", "limits"}


@pytest.mark.parametrize(
    ("address", "listen", "probed"),
    [
        ("127.0.0.1", "127.0.0.1:9999", "127.0.0.1"),
        ("0.0.0.0", "0.0.0.0:9999", "127.0.0.1"),
        ("::", "[::]:9999", "::1"),
    ],
)
def test_the_kubelet_asks_whether_the_agent_lives_and_not_whether_the_network_works(address, listen, probed):
    (container,) = agent_pod({"listen": {"address": address, "port": 9999}})["containers"]

    assert f"--listen={listen}" in container["args"]
    assert {"name": "status", "containerPort": 9999} in container["ports"]
    for probe in ("readinessProbe", "livenessProbe"):
        assert container[probe]["httpGet"] == {"host": probed, "port": "status", "path": "/healthz"}


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_mounts_narrow_directories_read_only_and_tells_the_agent_which(preset):
    pod = agent_pod({"preset": preset})
    (container,) = pod["containers"]
    mounts = {mount["name"]: mount for mount in container["volumeMounts"]}
    environment = {variable["name"]: variable.get("value") for variable in container["env"]}

    assert environment["NETREADY_HOST_MOUNTS"].split(":") == host_paths(pod)
    assert not {"/", "/etc", "/run", "/var", "/var/lib", "/run/containerd", "/run/crio"} & {*host_paths(pod)}
    assert [name for name, mount in mounts.items() if not mount.get("readOnly")] == ["state"]
    for volume in pod["volumes"]:
        if "hostPath" in volume:
            assert mounts[volume["name"]]["mountPath"] == "/host" + volume["hostPath"]["path"]


@pytest.mark.parametrize(
    ("preset", "needed"),
    [
        ("kubeadm", {"/etc/cni/net.d", "/opt/cni/bin"}),
        ("kind", {"/run/cni-ipam-state"}),
        ("k3s", {"/var/lib/rancher/k3s/agent/etc/cni/net.d", "/var/lib/rancher/k3s/data"}),
        ("microk8s", {"/var/snap/microk8s/current/args/cni-network"}),
        ("gke", {"/home/kubernetes/bin"}),
        ("openshift", {"/etc/kubernetes/cni/net.d", "/var/lib/cni", "/run/multus"}),
    ],
)
def test_presets_mount_their_platforms_own_directories(preset, needed):
    assert needed <= {*host_paths(agent_pod({"preset": preset}))}


def test_talos_mounts_nothing_that_would_have_to_be_created_in_its_read_only_etc():
    assert [path for path in host_paths(agent_pod({"preset": "talos"})) if path.startswith("/etc")] == [
        "/etc/cni/net.d"
    ]


def test_mounts_can_be_added_and_dropped():
    added = ["/var/run/acme/", "/opt/a-b", "/opt/a/b", "/var/lib/cni/bin"]
    changes = {"add": added, "drop": ["/var/run/flannel"], "daemons": ["cilium"], "runtimeConfig": False}

    before, pod = {*host_paths(agent_pod())}, agent_pod({"hostMounts": changes})

    assert {*host_paths(pod)} - before == {"/run/acme", "/opt/a-b", "/opt/a/b", "/run/cilium"}
    assert before - {*host_paths(pod)} == {"/run/flannel", "/etc/containerd", "/etc/crio"}
    assert len({volume["name"] for volume in pod["volumes"]}) == len(pod["volumes"])


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "/etc/",
        "/run",
        "/var/run",
        "/var",
        "/opt/../etc",
        "/run/k3s",
        "/var/run/containerd/containerd.sock",
    ],
)
def test_a_mount_that_exposes_too_much_is_refused(path):
    with pytest.raises(RuntimeError, match="would expose"):
        render({"hostMounts": {"add": [path]}})


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"toleration": []}, "toleration"),
        ({"preset": "k4s"}, "preset"),
        ({"hostMounts": {"add": ["relative"]}}, "hostMounts"),
        ({"hostMounts": {"add": ["/a:/b"]}}, "hostMounts"),
        ({"hostMounts": {"drop": ["/run/flanel"]}}, "/run/flanel"),
        ({"maxUnavailable": 0}, "maxUnavailable"),
        ({"nodeSelector": {"netready/pod-network": "ready"}}, "netready/pod-network"),
        ({"config": {"taints": {"startupKeys": ["node.kubernetes.io/not-ready"]}}}, "startupKeys"),
        ({"config": {"taints": {"keys": {"cni": "not a key"}}}}, "cni"),
        ({"config": {"cluster": {"apiServer": "http://plain.example.com"}}}, "apiServer"),
        ({"config": {"cluster": {"apiServer": "https://api.example.com/api"}}}, "apiServer"),
        ({"config": {"timing": {"failafter": "3s"}}}, "failafter"),
        ({"config": {"timing": {"failAfter": "soon"}}}, "failAfter"),
        ({"config": {"networks": [{"name": "a", "probes": [{"name": "b", "lnik": {}}]}]}}, "lnik"),
        ({"config": {"networks": [{"name": "a", "attachment": "no-namespace"}]}}, "attachment"),
        ({"config": {"networks": [{"name": "a"}]}}, "networks"),
    ],
)
def test_bad_values_are_refused_by_name(values, named):
    with pytest.raises(RuntimeError, match=named):
        render(values)


def test_every_namespaced_object_names_its_namespace():
    manifests = render({"preset": "gke", "profiles": {"acme": {}}}, namespace="elsewhere")

    for manifest in manifests:
        name, namespace = manifest["metadata"]["name"], manifest["metadata"].get("namespace")
        assert namespace == (None if CLUSTER_SCOPED.fullmatch(manifest["kind"]) else "elsewhere"), name
    assert {"ResourceQuota", "Job"} <= {manifest["kind"] for manifest in manifests}


def test_the_config_reaches_the_agent_without_restarting_it():
    values = {"config": {"timing": {"failAfter": "3s"}, "taints": {"budget": 4}}}

    text = only(render(values), "ConfigMap")["data"]["config.yaml"]

    settings = parse_settings(text.encode(), "config.yaml")
    assert (settings.timing.fail_after, settings.taints.budget) == (3, 4)
    assert only(render(values), "DaemonSet") == only(render(), "DaemonSet")


def test_the_values_schema_takes_every_probe_that_the_agent_ships():
    for path in (REPOSITORY / "agent/netready/profiles/builtin").glob("*.yaml"):
        probes = yaml.safe_load(path.read_text()).get("probes", [])
        config = {"networks": [{"name": "a", "probes": probes}]}

        assert yaml.safe_load(only(render({"config": config}), "ConfigMap")["data"]["config.yaml"]) == config


def test_profiles_come_from_values_and_from_optional_config_maps():
    probes = [{"name": "tunnel", "condition": "InterfacesReady", "link": {"name": "acme0"}}]
    values = {"profiles": {"acme": {"probes": probes}}, "profileConfigMaps": ["vendor"]}

    profile = yaml.safe_load(only(render(values), "ConfigMap", "netready-profiles")["data"]["acme.yaml"])
    (projected,) = [volume["projected"] for volume in agent_pod(values)["volumes"] if "projected" in volume]

    assert profile == {"apiVersion": "netready/v1", "kind": "Profile", "name": "acme", "probes": probes}
    assert projected["sources"] == [
        {"configMap": {"name": name, "optional": True}} for name in ("netready-profiles", "vendor")
    ]
    assert projected["defaultMode"] == 0o555


@pytest.mark.parametrize(("value", "reads"), [(True, True), (False, False)])
def test_the_flag_for_labelled_profiles_goes_with_the_right_to_read_them(value, reads):
    manifests = render({"labelledProfiles": value})
    (agent,) = only(manifests, "DaemonSet")["spec"]["template"]["spec"]["containers"]
    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list", "watch"]}

    assert ("--labelled-profiles" in agent["args"]) is reads
    assert (rule in only(manifests, "Role")["rules"]) is reads


def test_cleanup_learns_the_keys_and_the_address_and_does_not_wait_for_itself():
    config = {
        "taints": {
            "keys": {"cni": "example.com/cni", "suspect": "example.com/suspect"},
            "startupKeys": ["example.com/new"],
        },
        "cluster": {"apiServer": "https://api.example.com"},
    }
    values = {"config": config, "podLabels": {"app.kubernetes.io/component": "other"}}

    job = only(render(values), "Job", "netready-cleanup")["spec"]["template"]
    agent = only(render(values), "DaemonSet")["spec"]["template"]

    assert {
        "--taint-key=example.com/cni",
        "--taint-key=example.com/suspect",
        "--taint-key=example.com/new",
        "--api-server=https://api.example.com",
    } <= {*job["spec"]["containers"][0]["args"]}
    assert [pod["metadata"]["labels"]["app.kubernetes.io/component"] for pod in (job, agent)] == [
        "cleanup",
        "agent",
    ]


def test_a_digest_wins_over_the_tag():
    digest = "sha256:" + "0" * 64

    (container,) = agent_pod({"image": {"tag": "1", "digest": digest}})["containers"]

    assert container["image"] == f"registry.example.com/netready@{digest}"


def test_the_chart_passes_lint_and_carries_the_agents_version():
    assert "0 chart(s) failed" in helm.helm("lint", "--strict", CHART)
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__


def test_the_schema_covers_every_value():
    schema = json.loads((CHART / "values.schema.json").read_text())

    assert (
        schema["properties"].keys() - {"global"} == yaml.safe_load((CHART / "values.yaml").read_text()).keys()
    )


def test_derived_files_are_up_to_date():
    script = REPOSITORY / "scripts/render-manifests"

    outcome = run(sys.executable, script, "--check", env=helm.environment(), check=False)

    assert outcome.returncode == 0, outcome.stdout + outcome.stderr


def test_the_plain_manifests_hold_the_whole_chart_but_its_hooks():
    def identities(manifests):
        return {(manifest["kind"], manifest["metadata"]["name"]) for manifest in manifests}

    built = run(tools.path("kubectl"), "kustomize", REPOSITORY / "daemonset/manifests").stdout
    lasting = [each for each in render() if "helm.sh/hook" not in each["metadata"].get("annotations", {})]

    assert identities(yaml.safe_load_all(built)) == identities(lasting) | {("Namespace", "netready")}


def test_the_image_pins_every_dependency_to_a_version():
    def name(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    pins = [line for line in (REPOSITORY / PINS).read_text().splitlines() if not line.startswith("#")]
    dependencies = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]

    assert [pin for pin in pins if not re.fullmatch(r"[\w.-]+==[\w.]+", pin)] == []
    assert {*map(name, dependencies)} <= {*map(name, pins)}
