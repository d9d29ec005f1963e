"""Secrets are planted in all that the agent reads, and sought in all that it writes."""

import asyncio
import json
import logging
from urllib.parse import quote

import pytest
from aiohttp import web

from lab.planted import Planted
from netready.commands.bundle import scrub
from netready.engine import explaining
from netready.engine.catalog import Catalog
from netready.engine.runner import Engine
from netready.host.facts import Unreadable
from netready.host.view import AgentHost
from netready.model import Declaration, failed
from netready.names import Condition
from netready.replay import snapshot
from netready.util import secrets
from unit.support import cache_for, put, result_of, settings_of


def plant(root, planted):
    gate = f"http://localhost:9/ready?key={planted.word('gate')}"
    config = {
        "type": "acme-cni",
        "psk": planted["psk"],
        "policy": {"k8s_auth_token": planted["token"]},
        "credentials": {"user": {"value": planted["nested"]}},
        "etcd": f"https://root:{planted.word('etcd')}@10.0.0.9:2379",
        "readiness_gates": [gate, f"http://me:{planted.word('gate password')}@localhost:9/"],
        "blob": planted["blob"],
        "license": planted.word("license"),
        "healthPort": "9000",
        "secrets": {"store": "vault", "tokenTTL": 300, "useToken": True},
    }
    put(root, "/etc/cni/net.d/10-acme.conflist", {"cniVersion": "1.1.0", "name": "n", "plugins": [config]})
    error = {
        "code": 50,
        "msg": f"cannot get a token: connection refused; tried {config['psk']} and {config['license']} at "
        f"{config['etcd']}, then https://u:{planted.word('url')}@ipam.example/v1?sig={planted.word('query')} "
        f"with Cookie: a=b; id={planted.word('cookie')} and Authorization: Basic {planted.word('basic')}, "
        f"token={planted.word('named')}",
        "details": f"{quote(planted['token'])} {json.dumps(planted['nested'])} is refused",
        "config": config,
    }
    put(root, "/error.json", error)
    script = f"""#!/bin/sh
        [ $CNI_COMMAND = VERSION ] && echo '{{"supportedVersions": ["1.1.0"]}}' && exit
        cat {root}/error.json; exit 1"""
    put(root, "/opt/cni/bin/acme-cni", script, 0o755)
    put(root, "/run/acme/state", "starting")
    tell = 'printf "the daemon refuses %s %s %s %s" "$A" "$B" "$(printf %s "$A" | base64 -w0)" "$2"; exit 1'
    env = {"A": planted["env"], "B": "${config.blob}"}
    probes = {
        "script": {"exec": {"command": ["sh", "-c", tell, "sh", "--password", planted["flag"]], "env": env}},
        "long": {"exec": {"command": ["sh", "-c", 'printf "%01010d %s" 0 "$A"; exit 1'], "env": env}},
        "ask": {
            "http": {
                "url": f"http://localhost/{planted.word('path')}?k={planted.word('own query')}",
                "socket": "/run/acme/api.sock",
                "headers": {"X-Acme": planted["header"]},
            }
        },
        "cut": {"http": {"url": "http://localhost/long", "socket": "/run/acme/api.sock"}},
        "state": {
            "file": {"path": "/run/acme/state", "contains": "${config.policy.k8s_auth_token}"},
            "remedy": "Log in with ${config.psk} on port ${config.healthPort}. "
            "On the node, as root: `acme login ${config.blob}`",
        },
        "key": {"file": {"path": "/run/acme/${config.blob}"}},
        "note": {"file": {"path": "/run/acme/state", "contains": "${node.annotations[acme.example/join]}"}},
        "link": {"link": {"name": "${config.psk}"}},
        "address": {"address": {"ip": "${config.blob}"}},
        "route": {"route": {"to": "${config.psk}"}},
        "mac": {"link": {"name": "lo", "mac": "${config.blob}"}},
        "when": {"when": {"config": {"psk": "*", "license": config["license"]}}, "file": {"path": "/none"}},
        "unless": {"unless": {"fileExists": "/run/${config.license}"}, "file": {"path": "/none"}},
        "settings": {
            "when": {
                "config": {"secrets.store": "vault", "secrets.tokenTTL": 300, "secrets.useToken": "true"}
            },
            "file": {"path": "/none"},
        },
        "start": {"when": {"config": {"license": f"{config['license'][:-1]}*"}}, "file": {"path": "/none"}},
        "other": {"when": {"config": {"psk": planted["guess"]}}, "file": {"path": "/none"}},
    }
    head = {"apiVersion": "netready/v1", "kind": "Profile", "match": {"pluginType": "acme-cni"}}
    listed = [{"name": name, "condition": "CNIPluginReady"} | spec for name, spec in probes.items()]
    put(root, "/profiles/acme.yaml", head | {"name": "acme", "probes": listed})
    wrong = listed[0] | {"exec": None, "http": {"url": f"htp://me:{planted.word('typo')}@a/"}}
    put(root, "/profiles/typo.yaml", head | {"name": "typo", "probes": [wrong]})
    put(root, "/profiles/tag.yaml", f"kind: Profile\nenv: {{A: !{planted.word('tag')} }}")


async def inspect(root, planted):
    async def repeat(request):
        if request.path == "/long":
            # The evidence ends within this password, which does not look random.
            password = planted.setdefault("cut", "correcthorsebatterystaple")
            return web.Response(status=503, text=f"{'wait ' * 33}https://me:{password}@db")
        return web.Response(status=503, text=f"syncing {request.headers['X-Acme']} {planted.word('body')}")

    async def declarations(_, plugin):
        if plugin == "broken":
            raise Unreadable("ProbeNotLoaded", f"ValueError: {planted['psk']} is no key")
        return (Declaration("probe", Condition.CNI_PLUGIN, None, (), 10, 5, False),)

    async def python_probe(*_):
        evidence = {"apiKey": planted["evidence"], "tried": [{"with": planted["nested"]}]}
        return failed("Refused", f"{planted['token']!r} is refused", f"Renew {planted['psk']}.", **evidence)

    server = web.ServerRunner(web.Server(repeat, access_log=None))
    await server.setup()
    await web.UnixSite(server, "run/acme/api.sock").start()
    answered = asyncio.Event()
    annotations = {"acme.example/join": planted["annotation"]}
    source, cache = cache_for(root, on_change=answered.set, annotations=annotations)
    source.delegated |= {AgentHost.python_plugin: declarations, AgentHost.python_probe: python_probe}
    settings = settings_of({"probes": {"plugins": ["python", "broken"]}})
    catalog = Catalog([f"{root}/profiles"])
    engine = Engine(cache, lambda _: settings, catalog)
    findings = await engine.settle(answered)
    seen = snapshot.Inspection(
        "n1", settings, findings, catalog.drop_ins, cache.recorded(), engine.opaque_results()
    )
    whys = [probe.why for profile in explaining.of_all(engine.plan()) for probe in profile.probes]
    await cache.close()
    await server.cleanup()
    source.close()
    return seen, whys


@pytest.mark.parametrize("seed", range(12))
def test_no_planted_secret_comes_out_and_the_snapshot_replays(tmp_path, monkeypatch, caplog, seed):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.DEBUG, "netready")
    plant(tmp_path, planted := Planted(seed))
    seen, whys = asyncio.run(inspect(tmp_path, planted))
    stored = snapshot.write(seen, False)

    assert len(planted.found_in(seen.reads)) == len(planted), "each must have reached the agent"
    outputs = {"results": seen.findings, "snapshot": stored, "log": caplog.text, "profiles": whys}
    assert {name: found for name, output in outputs.items() if (found := planted.found_in(output))} == {}

    said = result_of(seen.findings, "node/status").message
    assert "cannot get a token: connection refused; tried ${config.psk} and REDACTED" in said
    assert "https://REDACTED@ipam.example/v1?sig=REDACTED with" in said and said.endswith("is refused")
    assert result_of(seen.findings, "acme/script").message.startswith(
        "the daemon refuses REDACTED ${config.b"
    )
    assert result_of(seen.findings, "acme/ask").evidence["body"].startswith("syncing REDACTED")
    state = result_of(seen.findings, "acme/state")
    assert "${config.policy.k8s_auth_token}" in state.message
    assert "port 9000" in state.remedy and "acme login" not in state.remedy

    def verdicts(findings):
        return {outcome.name: (outcome.result.grade, outcome.result.digest) for outcome in findings.outcomes}

    for text in (stored, scrub.snapshot(json.loads(stored))):
        assert verdicts(snapshot.run(snapshot.read(text.encode(), "snapshot")).findings) == verdicts(
            seen.findings
        )


@pytest.mark.parametrize("seed", range(12))
def test_no_planted_secret_is_in_a_bundles_objects_or_logs(seed):
    planted = Planted(seed)
    container = {
        "env": [{"name": "ANYTHING", "value": planted["env"]}],
        "args": ["--password", planted["flag"], f"--join={planted.word('argument')}"],
        "livenessProbe": {"httpGet": {"httpHeaders": [{"name": "A", "value": planted["header"]}]}},
        "lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", f"leave {planted.word('hook')}"]}}},
    }
    annotations = {"example.com/a": planted["foreign"], "k8s.ovn.org/ipsec-key": planted["annotation"]}
    ended = {"lastState": {"terminated": {"message": f"cannot use {planted['env']}"}}}
    pod = {
        "metadata": {"annotations": annotations},
        "spec": {"containers": [container], "tolerations": [{"key": "netready/cni"}]},
        "status": {"containerStatuses": [ended]},
    }
    event = {"message": f"plugin failed (add): the server refuses {planted.word('event')}"}
    probe = {
        "exec": {"command": ["a"], "env": {"A": planted["script"]}},
        "when": {"config": {"auth.key": planted["match"]}},
        "remedy": f"See https://me:{planted.word('remedy')}@example.com",
    }
    files = {
        "a.yaml": json.dumps({"probes": [probe]}),
        "b.yaml": f"a: *{planted.word('alias')}",
        "a.sh": planted["file"],
    }
    log = f"started with {planted['env']} and {planted['flag']}\nthen got {planted.word('log')}\n"
    kept = [*map(scrub.kubernetes_object, (pod, event, {"data": files})), scrub.log(log.encode(), pod)]
    assert planted.found_in(kept) == []
    assert kept[0]["spec"]["tolerations"] == [{"key": "netready/cni"}]
    assert kept[1]["message"] == "plugin failed (add): the server refuses REDACTED"


@pytest.mark.parametrize(
    "said",
    [
        'plugin type="calico" failed (add): error getting ClusterInformation: connection is unauthorized: '
        "Unauthorized",
        'Get "https://10.96.0.1:443/api/v1/pods/coredns-5d78c9869d-x2k9z?timeout=32s": dial tcp: i/o timeout',
        "failed to read token: open /var/run/secrets/kubernetes.io/serviceaccount/token: no such file",
        "invalid bearer token, service account token has expired",
        'secrets "cilium-ipsec-keys" not found; bad password: authentication failed',
        "cali1a2b3c4d5e6 lxc0f3a9b1c2d3e eni-0a1b2c3d4e5f60718 3f2b8c1e-9a7d-4c55-b1e2-7d3f9a0c4e61",
        "no projectcalico.org/IPv4VXLANTunnelAddr for key=netready/cni; see https://example.com/docs#routes",
        "http://[fd00::1]:9099/readiness and unix:///run/acme@1.sock",
    ],
)
def test_a_plugins_words_stay(said):
    assert secrets.strike(said, strict=True) == said


@pytest.mark.parametrize(
    ("path", "value", "harmless"),
    [
        ("config.healthPort", "9000", True),
        ("config.clusterCIDR", "10.244.0.0/16,fd00::/56", True),
        ("config.tunnelDevice", "acme0", True),
        ("config.tokenFile", "/var/run/acme/token", True),
        ("config.readiness_gates.0", "http://localhost:9099/readiness", True),
        ("config.readiness_gates.0", "http://localhost:9099/readiness?a=b", False),
        ("config.k8s_auth_token", "", False),
        ("config.auth.port", "1234", False),
        ("config.anything", "swordfish", False),
        ("config.anything", "/Zm9vYmFyYmF6cXV4/a", False),
        ("config", '{"type": "a"}', False),
    ],
)
def test_what_is_known_to_be_harmless(path, value, harmless):
    assert secrets.is_harmless(path, value) == harmless


@pytest.mark.parametrize(
    "piece",
    [
        "token=[",
        'token="',
        "token ",
        "token {",
        "token",
        "eyJ-",
        "://a",
        "://a:",
        "://a?",
        "a1",
        "?",
        "cookie: a; b=",
        "\\",
    ],
)
def test_a_long_text_that_is_made_to_be_slow_is_searched(piece):
    """A search in quadratic time would run into the suite's time-out."""
    known = secrets.Secrets()
    known.note_variables({"A": piece * 1000 + "!"})
    text = f"x://a?{piece * (2**19 // len(piece))} password=swordfish"
    assert "swordfish" not in known.strike(text, strict=True)


def test_the_start_of_a_known_secret_is_redacted_where_a_long_text_was_cut_without_a_mark():
    known = secrets.Secrets()
    known.note_fact("config.psk", "correcthorsebatterystaple")
    assert known.strike("wait " * 40 + "correcth") == "wait " * 40 + "${config.psk}"
