"""`check --from` with a new profile or config, and `netready profiles`, on a snapshot of a described node."""

import json
from pathlib import Path

import pytest
import yaml

from netready.commands import main
from netready.engine.catalog import Catalog, DropIn
from netready.engine.formats import ProfileFormat
from netready.engine.runner import Engine
from netready.replay import snapshot
from netready.replay.cases import build
from netready.replay.cases.document import Given
from netready.replay.cases.layers import Layers
from netready.util import yamlfile

NODE = b"""
cni: {type: acme-cni, mode: tunnel, mtu: 1400, apiToken: s3cr3t}
node: {labels: {pool: blue}, annotations: {acme.example/zone: a}}
links: {acme0: {mtu: 1400}, other0: }
files: {/run/acme/state: {text: ready, age: 5m}}
daemons: {"127.0.0.1:9000": {http: {/ready: 503}}, "127.0.0.1:9001": {http: {/ready: 503}}}
settings: {probes: {disable: [acme/disabled]}}
"""
PROBES = {
    "tunnel": {"link": {"name": "acme0", "minMtu": 1450}},
    "state": {"file": {"path": "/run/acme/state", "maxAge": "1m"}},
    "daemon": {"http": {"url": "http://127.0.0.1:9000/ready"}},
    "soft": {"http": {"url": "http://127.0.0.1:9001/ready"}, "severity": "warn"},
    "disabled": {"http": {"url": "http://127.0.0.1:9000/other"}},
}


def profile(head=None, **probes):
    listed = [
        {"name": name, "condition": "CNIPluginReady"} | spec for name, spec in (PROBES | probes).items()
    ]
    usual = {
        "apiVersion": "netready/v1",
        "kind": "Profile",
        "name": "acme",
        "match": {"pluginType": "acme-cni"},
    }
    return usual | {"probes": listed} | (head or {})


@pytest.fixture(scope="module")
def stored():
    said = Layers()
    said.add(yamlfile.load(NODE, Given, "node"))
    cache = build.node_of(said).cache()
    drop_ins = [
        DropIn("/etc/netready/profiles/acme.yaml", False, yamlfile.convert(profile(), ProfileFormat, ""))
    ]
    engine = Engine(cache, lambda _: said.settings, Catalog(fixed=drop_ins))
    findings = engine.evaluate()
    seen = snapshot.Inspection(
        "node-1", said.settings, findings, drop_ins, cache.recorded(), engine.opaque_results()
    )
    return snapshot.write(seen, False)


@pytest.fixture
def command(stored, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("snapshot.json").write_text(stored)

    def run(*words, **files):
        for flag, content in files.items():
            Path(f"{flag}.yaml").write_text(yaml.safe_dump(content))
            words += (f"--{flag}", f"{flag}.yaml")
        code = main([*words, "--from", "snapshot.json"])
        said = capsys.readouterr()
        return code, said.out + said.err

    return run


@pytest.fixture
def tried(command):
    def results(**files):
        report = json.loads(command("check", "-o", "json", **files)[1])
        return {
            entry["name"].removeprefix("acme/"): f"{entry['result']} {entry['message']}"
            for entry in report["probes"]
        }

    return results


def test_the_same_profile_gives_the_same_results(tried):
    assert tried(profile=profile()) == tried()
    assert [tried()[name].split()[0] for name in ("tunnel", "state", "daemon", "soft")] == ["fail"] * 3 + [
        "warn"
    ]


def test_a_fix_changes_the_verdict(command):
    fixed = profile(
        tunnel={"link": {"name": "acme0", "minMtu": "${config.mtu}"}, "interval": "1s"},
        state={"file": {"path": "/run/acme/state", "maxAge": "10m"}},
        daemon=PROBES["daemon"] | {"severity": "warn"},
    )
    code, said = command("check", profile=fixed)
    assert (command("check")[0], code) == (1, 0)
    assert "Skipped" not in said and "another verdict" not in said
    assert command("check", config={"probes": {"warnOnly": ["acme"]}})[0] == 0


ANY = {"link": {"name": "acme0"}}


@pytest.mark.parametrize(
    ("name", "probe", "named"),
    [
        ("new", {"link": {"name": "other0"}}, "the read: link other0"),
        ("new", {"route": {"to": "10.1.2.3"}}, "the read: route 10.1.2.3"),
        ("new", {"absent": {"link": {"name": "other0"}}}, "other0"),
        ("new", ANY | {"when": {"linkExists": "other0"}}, "the read: link other0"),
        ("new", ANY | {"unless": {"fileExists": "/off"}}, "the read: stat /off"),
        ("new", ANY | {"when": {"config": {"mode": "tunnel"}}}, None),
        ("new", {"link": {"name": "${config.apiToken}"}}, "${config.apiToken}"),
        ("new", ANY | {"unless": {"config": {"apiToken": "s3*"}}}, "${config.apiToken}"),
        ("new", {"link": {"name": "${node.labels.pool:-acme0}"}}, "${node.labels.pool}"),
        ("new", ANY | {"unless": {"nodeAnnotation": "acme.example/zone"}}, "acme.example/zone"),
        ("new", {"exec": {"command": ["touch", "ran"]}}, "it was not run"),
        ("daemon", {"http": {"url": "http://127.0.0.1:9000/live"}}, "it has changed since"),
        ("soft", {"http": PROBES["soft"]["http"]}, "it could only warn then"),
    ],
)
def test_what_the_snapshot_lacks_is_skipped_and_named(command, tried, name, probe, named):
    result = tried(profile=profile(**{name: probe}))[name]
    assert result.startswith("skipped" if named else "pass") and (named or "") in result
    assert (f"Skipped  acme/{name}: " in command("check", profile=profile(**{name: probe}))[1]) == bool(named)
    assert not Path("ran").exists()


def test_a_match_that_cannot_be_read_is_named(tried):
    assert "the read: link other0" in tried(profile=profile({"match": {"linkExists": "other0"}}))["tunnel"]


def test_a_new_config_never_runs_a_redacted_probe(command, tried):
    assert "it was not run" in tried(config={})["disabled"]
    pools = [{"name": "blue", "nodeSelector": {"pool": "blue"}, "probes": {"disable": ["acme"]}}]
    assert "does not hold the label pool" in command("check", config={"pools": pools})[1]


def test_a_bad_profile_stops_the_try(command):
    code, said = command("check", profile=profile(new={"lnk": {}}))
    assert code == 2 and "profile.yaml: line " in said
    assert main(["check", "--profile", "profile.yaml"]) == 2


def test_profiles_says_why(command):
    new = profile(
        {"version": "1.2.0"},
        mesh=ANY | {"when": [{"config": {"mtu": 9000}}, {"pluginType": "acme-cni", "primary": False}]},
        direct=ANY | {"unless": {"linkExists": "acme0"}},
        six=ANY | {"family": "IPv6"},
    )
    code, said = command("profiles", profile=new)
    assert code == 0
    assert {
        "applies  acme (1.2.0, profile.yaml): match holds: pluginType acme-cni",
        "  fail     acme/tunnel (link, CNIPluginReady)",
        "  not run  acme/disabled (http, CNIPluginReady): probes.disable disables it",
        "  not run  acme/direct (link, CNIPluginReady): unless holds: linkExists acme0",
        "  not run  acme/six (link, CNIPluginReady): the node has no IPv6 pods",
        "  not run  acme/mesh (link, CNIPluginReady): when does not hold: config mtu = 9000 (it is 1400); "
        "nor primary false",
        "no       weave (built in): match does not hold: pluginType weave-net (the node has acme-cni)",
    } - set(said.splitlines()) == set()
    assert "weave/router" not in said and "weave/router" in command("profiles", "weave")[1]
    assert "cni.profiles does not name it" in command("profiles", "acme", config={"cni": {"profiles": []}})[1]
    assert command("profiles", "waeve") == (2, "netready: no profile is named waeve; did you mean weave?\n")


def test_profiles_lists_exactly_the_probes_that_check_runs(command):
    listed = json.loads(command("profiles", "-o", "json")[1])["profiles"]
    running = {
        probe["name"]: probe["result"] for profile in listed for probe in profile["probes"] if probe["runs"]
    }
    report = json.loads(command("check", "-o", "json")[1])
    assert running == {entry["name"]: entry["result"] for entry in report["probes"]}
