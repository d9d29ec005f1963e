"""What a profile may do that came by a ConfigMap's label alone."""

import json
from pathlib import Path

import pytest
import yaml

from netready.commands import main
from netready.engine.catalog import DropIn
from netready.engine.formats import ProfileFormat
from netready.host.config_maps import LabelledProfiles, files_of
from netready.model import NO_EVIDENCE, Grade
from netready.replay import snapshot
from netready.util import yamlfile
from unit.support import probe_all, put, result_of

TOKEN = "s3cr3t-Zm9vYmFy"
CONFIG = {"type": "acme-cni", "healthPort": 9000, "k8s_auth_token": TOKEN, "blob": TOKEN, "flagDir": "/run"}
FAILS = {"file": {"path": "/run/absent"}}
URL = "http://127.0.0.1:9/"


def profile(*probes, **more):
    probes = [
        {"name": f"p{n}", "condition": "KernelReady"} | spec for n, spec in enumerate(probes or [FAILS])
    ]
    head = {"apiVersion": "netready/v1", "kind": "Profile", "name": "acme"}
    return yaml.safe_dump(head | {"match": {"pluginType": "acme-cni"}, "probes": probes} | more)


@pytest.fixture
def look(tmp_path):
    """The findings on a node whose CNI has no binary, with one labelled ConfigMap for each text."""
    plugins = [CONFIG, {"type": "portmap"}]
    put(tmp_path, "/etc/cni/net.d/10-a.conflist", {"cniVersion": "1.0.0", "name": "a", "plugins": plugins})

    def look(*texts, **options):
        files = [file for n, text in enumerate(texts) for file in files_of(f"map{n}", {"acme.yaml": text})]
        given = {("labelled_profiles",): LabelledProfiles("whole", tuple(files))}
        return probe_all(tmp_path, given=given, **options)

    return look


def verdicts(findings):
    return {outcome.name: (outcome.result.grade, outcome.result.reason) for outcome in findings.outcomes}


def problems(findings):
    return "\n".join(problem.message for problem in findings.problems)


NO_CNI = "match: a labelled ConfigMap must name its own CNI"
SECRET_FACT = "may not read config.k8s_auth_token"
FACT = "${config.k8s_auth_token}"
REFUSED = [
    (profile(match=None), NO_CNI),
    (profile(match=[]), NO_CNI),
    (profile(match={}), NO_CNI),
    (profile(match={"pluginType": "*"}), NO_CNI),
    (profile(match={"pluginType": "${config.type}"}), NO_CNI),
    (profile(match={"pluginType": ["acme-cni", "portmap"]}), NO_CNI),
    (profile(match=[{"pluginType": "acme-cni"}, {"linkExists": "lo"}]), NO_CNI),
    (profile(match={"config": {"ipam.type": "host-local"}}), NO_CNI),
    (profile(disable=["*"]), "disable: a labelled ConfigMap may not switch probes off"),
    (profile(warnOnly=["node/*"]), "warnOnly: a labelled"),
    (profile(extends="calico"), "extends: a labelled"),
    (profile(ipam="internal"), "ipam: a labelled"),
    (profile(podLinks=["*"]), "podLinks: a labelled"),
    (profile(name="node"), "may not take the name node from a built-in profile"),
    *((profile(name=name), "from netready") for name in ("canary", "trial", "network.a", "unloaded-a")),
    (profile(include=["mine/*"]), "include: no built-in probe is named mine/*"),
    (
        profile(FAILS | {"name": "config", "requires": "binaries"}, include=["node/binaries"]),
        "requires goes in a circle",
    ),
    (profile({"anyOf": [{"exec": {"command": ["true"]}}]}), "probes[0].anyOf[0].exec: a labelled"),
    (profile({"http": {"url": URL, "tokenFile": "/run/token"}}), "probes[0].http.tokenFile: a labelled"),
    (profile({"grpc": {"port": 9, "tokenFile": "/run/token"}}), "probes[0].grpc.tokenFile: a labelled"),
    (profile({"token": {"kubeconfig": "/etc/cni/net.d/kubeconfig"}}), "may not read a token"),
    (profile({"absent": {"file": {"path": "/etc/a", "contains": "hunter2"}}}), "absent.file.contains: a"),
    (profile({"sysctl": {"name": "net.ipv4.tcp_fastopen_key", "value": 0}}), "sysctl.name: a labelled"),
    (profile({"sysctl": {"name": "net.ipv4.${config.a:-tcp_fastopen_key}", "value": 0}}), "sysctl.name: a"),
    (profile({"http": {"url": URL + FACT}}), SECRET_FACT),
    (profile({"http": {"url": URL, "headers": {"X": FACT}}}), SECRET_FACT),
    (profile(FAILS | {"remedy": FACT}), SECRET_FACT),
    (profile(FAILS | {"when": {"config": {"k8s_auth_token": "s*"}}}), SECRET_FACT),
    (profile(unless={"facts": {"config.k8s_auth_token": "s*"}}), SECRET_FACT),
    *(
        (profile(FAILS | {"reason": code}), "netready's own code")
        for code in ("NoPodYet", "PodAddFailing", "Pending", NO_EVIDENCE)
    ),
    (profile(FAILS | {"interval": "100ms"}), "interval: a labelled"),
    (profile(FAILS | {"timeout": "5m"}), "timeout: a labelled"),
    (profile({"forwarding": {"links": ["*"] * 17}}), "may not list more than 16 items"),
    (profile(*[FAILS | {"family": "each"}] * 33), "more than 64 probes"),
    (profile(include=["*"]), "may not expand to more than"),
    (profile(*[{"anyOf": [{"socket": {"port": 9}}] * 6}] * 3), "more than 16 requests"),
    (profile(*[FAILS | {"when": [{"pluginType": list("abcdefgh")}] * 8}] * 40), "more than 2048 values"),
    (profile(*[{"file": {"path": "/" + "a" * 4000}}] * 9), "more than 32768 characters"),
    (profile() + "#" * 70_000, "over the limit of 64 KiB"),
]


@pytest.mark.parametrize(("text", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_what_is_refused_changes_nothing_and_says_why(look, tmp_path, capsys, text, cause):
    without, findings = look(), look(text)

    assert cause in problems(findings)
    assert (verdicts(findings), findings.unloaded) == (verdicts(without), without.unloaded)
    assert main(["validate", "--labelled", str(put(tmp_path, "acme.yaml", text))]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    "match",
    [
        {"pluginType": ["acme-cni", "acme-next"]},
        {"pluginType": "portmap", "networkName": "a"},
        [{"config": {"ipam.type": "acme-ipam"}}, {"pluginType": "acme-cni", "config": {"healthPort": 9000}}],
    ],
)
def test_a_vendors_own_probes_run(look, match):
    findings = look(profile(FAILS | {"remedy": "Look in ${config.flagDir:-/} as ${TOKEN}."}, match=match))
    assert (problems(findings), result_of(findings, "acme/p0").reason) == ("", "FileMissing")


def test_its_own_and_its_included_probes_yield_to_a_pod_whatever_they_say(look):
    firm = FAILS | {"overruledBy": "nothing", "failAfter": "1h", "condition": "HostNetworkReady"}
    outcomes = {outcome.name: outcome for outcome in look(profile(firm, include=["node/conntrack"])).outcomes}

    assert (outcomes["acme/p0"].overruled_by, outcomes["acme/p0"].fail_after) == ("pod", 300)
    assert outcomes["acme/conntrack"].overruled_by == "pod"
    assert outcomes["node/conntrack"].overruled_by == "nothing"


def test_a_value_that_is_not_known_to_be_harmless_is_neither_shown_nor_compared(look):
    def guessing(guess):
        when = {"when": {"config": {"blob": guess}}}
        return look(profile({"file": {"path": "/run/${config.blob}"}}, FAILS | when))

    right, wrong = guessing("s3*"), guessing("x*")

    assert verdicts(right) == verdicts(wrong)
    assert "may not read config.blob" in result_of(right, "acme/p0").message
    assert "may not read config.blob" in problems(right)
    assert TOKEN not in repr(right)
    assert "acme/p0" not in verdicts(
        look(profile(match={"pluginType": "acme-cni", "config": {"blob": "s*"}}))
    )


def test_what_it_cannot_judge_holds_up_no_node(look, tmp_path):
    for number in range(65):
        put(tmp_path, f"/run/many/{number}", "")
    unknowns = [{"builtin": "not-loaded"}, FAILS | {"requires": "acme/p1"}, {"file": {"path": "/run/many/*"}}]

    found = verdicts(look(profile(*unknowns)))

    assert [found[f"acme/p{number}"] for number in range(3)] == [(Grade.SKIPPED, NO_EVIDENCE)] * 3


@pytest.mark.parametrize(("name", "kept_open"), [("acme", ("acme/",)), ("node", ())])
def test_a_broken_one_keeps_only_its_own_faults_open(look, name, kept_open):
    findings = look(profile(name=name, disable=["*"]) + "}")

    assert "not valid YAML" in problems(findings)
    assert (verdicts(findings), findings.unloaded) == (verdicts(look()), kept_open)


def test_it_replaces_nobodys_profile(look, tmp_path):
    passes = profile({"file": {"path": "/etc"}})
    second = look(profile(), passes)
    put(tmp_path, "/run/netready/profiles.d/other.yaml", profile())
    beside_the_hosts = look(passes)

    for findings, owner in ((second, "ConfigMap map0"), (beside_the_hosts, "/run/netready")):
        assert result_of(findings, "acme/p0").grade is Grade.FAIL
        assert f"may not take the name acme from {owner}" in problems(findings)


def test_one_that_the_operator_names_too_has_every_right(look, tmp_path):
    text = profile(match=None, disable=["node/*"]) + "#" * 70_000
    findings = look(text, probe_dirs=[put(tmp_path, "/mounted/acme.yaml", text).parent])

    assert problems(findings) == ""
    assert [(outcome.name, outcome.overruled_by) for outcome in findings.outcomes] == [("acme/p0", "nothing")]


def test_all_of_them_share_one_allowance(look):
    findings = look(*(profile(*[FAILS] * 60, name=name) for name in "abc"), profile(name="d"))

    assert {name.partition("/")[0] for name in verdicts(findings)} == {"node", "a", "b", "d"}
    assert "map2/acme.yaml: the labelled ConfigMaps together would have more than 128" in problems(findings)


def test_a_snapshots_labelled_profile_is_held_to_the_same_rule():
    recording = snapshot.read(
        (Path(__file__).parents[1] / "replay/snapshot-v1.json").read_bytes(), "snapshot"
    )
    before = snapshot.run(recording).findings
    blinding = yamlfile.load(profile(match=None, disable=["*"]).encode(), ProfileFormat, "acme.yaml")
    recording.drop_ins.append(DropIn("ConfigMap acme/acme.yaml", False, blinding))

    after = snapshot.run(recording).findings

    assert verdicts(after) == verdicts(before) != {}
    assert "may not switch probes off" in problems(after)


@pytest.mark.parametrize(("label", "code"), [("true", 2), ("false", 0)])
def test_validate_goes_by_a_manifests_label(tmp_path, capsys, label, code):
    metadata = {"name": "acme", "labels": {"netready/profile": label}}
    manifest = {"kind": "ConfigMap", "metadata": metadata, "data": {"acme.yaml": profile(disable=["*"])}}

    assert main(["validate", str(put(tmp_path, "map.yaml", manifest))]) == code
    assert ("data.acme.yaml: disable: a labelled" in capsys.readouterr().err) is bool(code)


def test_validate_warns_of_a_profile_that_could_not_ship_by_label(tmp_path, capsys):
    files = [put(tmp_path, "a.yaml", profile()), put(tmp_path, "b.yaml", profile(name="b", disable=["*"]))]

    assert main(["validate", "-o", "json", *map(str, files)]) == 0
    fine, limited = json.loads(capsys.readouterr().out)["files"]
    assert fine["warnings"] == []
    assert "disable: a labelled ConfigMap may not" in limited["warnings"][0]


def test_its_own_words_confirm_no_guess_at_a_secret(look, tmp_path):
    """Were the right guess struck from its remedy, whoever reads the Node would know that it is right."""
    guess = {"anyOf": [{"file": {"path": "/run/${config.blob}"}}, {"file": {"path": f"/run/{TOKEN}"}}]}
    put(tmp_path, f"/run/{TOKEN}", "")
    found = look(profile(FAILS | {"remedy": f"Is it {TOKEN}?"}, guess))
    assert result_of(found, "acme/p0").remedy == f"Is it {TOKEN}?"
    assert TOKEN in result_of(found, "acme/p1").message
