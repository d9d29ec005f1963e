"""The general forms of a profile: patterns, facts in numbers, json, anyOf and absent."""

import json
import subprocess

import pytest

from netready import Address, Condition, Hop, Link, Neighbour, Node, Route, Rule, failed, probe
from netready.engine import formats
from netready.engine.catalog import DropIn, assemble, built_in
from netready.host.linux.mounts import Mounts
from netready.probes import registry
from netready.replay import masking
from netready.testing import FakeHost, Reply, run_profile
from netready.util import commands, yamlfile
from netready.util.errors import UserError
from unit.profiles.test_odd_profiles import HEAD, look_with, one_probe
from unit.support import probe_all, put, result_of

URL = "http://127.0.0.1:9000/"
MAC = "02:00:00:00:00:aa"
CONFIG = {"cniVersion": "1.0.0", "name": "n", "type": "acme", "mtu": 1450, "mark": "0x10"}
ANSWER = {"ready": True, "free": 3, "peers": [{"state": "up"}], "a.b": "n1", "none": None}


def host(reply=None):
    return FakeHost(
        node=Node("n1", labels={"odd": "a'b $(id)"}),
        links=[Link("eth0"), Link("zt0", up=False), Link("zt1", mtu=1400, kind="vxlan", mac=MAC)],
        addresses=[Address("zt1", "10.1.0.2/24")],
        routes=[
            Route("unicast", "0.0.0.0/0", hops=(Hop("eth0", "192.0.2.1"),)),
            Route("unicast", "10.2.0.0/16", hops=(Hop("zt1", "10.1.0.1"),)),
        ],
        rules=[Rule(100, 254, mark=16)],
        neighbours={("10.1.0.1", "zt1"): Neighbour(MAC)},
        sysctls={"net/ipv4/conf/zt1/rp_filter": "1", "net/ipv4/conf/zt1/forwarding": "0"},
        files={
            "/etc/cni/net.d/10-acme.conf": json.dumps(CONFIG),
            "/run/a/1.state": "",
            "/run/a/2.state": "ok",
        },
        replies={URL: reply or Reply(status=200, body=json.dumps(ANSWER)), "127.0.0.1:1450": Reply()},
    )


def judged(tmp_path, text, reply=None):
    written = one_probe(**yamlfile.parse(f"{{{text}}}".encode(), "test"))
    return run_profile(put(tmp_path, "acme.yaml", written), host(reply)).get("a")


def loaded(text):
    return yamlfile.load(
        f"{HEAD}probes: [{{name: a, condition: KernelReady, {text}}}]".encode(), formats.ProfileFormat, "f"
    )


TABLE = """
Passed            link: {name: 'zt*'}
Passed            link: {name: 'z?[1-9]', kind: VXLAN, mac: 02-00-00-00-00-AA}
LinkDown          link: {name: 'zt*', minMtu: 1500}
LinkMissing       link: {name: 'wg*'}
Passed            address: {link: 'zt*', within: 10.1.0.0/16}
Passed            route: {to: 10.2.0.0/16, link: 'zt*', via: 10.1.0.1/24}
RouteMissing      route: {to: 10.2.0.0/16, link: 'eth*'}
Passed            route: {link: 'zt*'}
Passed            neighbour: {ip: 10.1.0.1/24, link: 'zt*'}
Passed            peerTunnel: {link: 'zt*'}
ForwardingDisabled forwarding: {links: ['zt*']}
SysctlWrong       sysctl: {name: 'net.ipv4.conf.zt?.rp_filter', value: 0}
Passed            file: {path: '/run/a/*.state', contains: ok}
FileMissing       file: {path: '/run/a/*.pid'}
ProbeError        file: {path: /run/a, contains: ok}
Passed            rule: {from: 0.0.0.0/0, table: Main}
Passed            link: {name: eth0}, when: {linkExists: 'zt*', fileExists: '/run/a/*.state'}
Passed            link: {name: eth0}, when: {linkHolds: {'zt*': 10.1.0.0/16}}
Passed            link: {name: eth0}, when: {facts: {node.name: '${network.name}1'}}
MTUTooSmall       link: {name: zt1, minMtu: '${config.mtu}'}
Passed            link: {name: zt1, minMtu: '${config.least:-1280}'}
Passed            link: {name: zt1, minMtu: '${config.least:-}'}
FactMissing       link: {name: zt1, minMtu: '${config.least}'}
FactMissing       link: {name: '${config.none:-}'}
FactMissing       address: {ip: '${config.none:-}', within: 10.9.0.0/16}
FactMissing       route: {to: '${config.none:-}', via: 10.1.0.1}
Passed            route: {to: '${config.none:-}', link: zt1}
FactMissing       neighbour: {ip: 10.1.0.1, link: '${config.none:-}'}
FactMissing       peerTunnel: {link: '${config.none:-}'}
FactMissing       file: {path: '${config.none:-}'}
FactMissing       token: {kubeconfig: '${config.none:-}'}
ProbeInvalid      link: {name: zt1, minMtu: '${config.name}'}
Passed            rule: {fwmark: '${config.mark}', priority: '${config.p:-100}', table: '${config.t:-main}'}
RouteMissing      route: {to: 10.2.0.0/16, table: '${config.mtu}'}
SysctlWrong       sysctl: {name: net.ipv4.conf.zt1.rp_filter, min: '${config.mtu}'}
Passed            socket: {port: '${config.mtu}'}
ProbeInvalid      socket: {port: '${config.port:-70000}'}
Passed            http: {url: URL, below: [free, '${config.mtu}']}
DaemonNotReady    http: {url: URL, status: '${config.status:-204}'}
Passed            http: {url: URL, json: {ready: true, free: 3, 'peers[0].state': [idle, 'u*']}}
Passed            http: {url: URL, json: {'[a.b]': '${node.name}', none: '', error: ''}}
DaemonNotReady    http: {url: URL, json: {ready: false}}
DaemonNotReady    http: {url: URL, json: {error: '*'}}
Passed            absent: {link: {name: cni0}}
UnwantedPresent   absent: {link: {name: zt0}}
Passed            absent: {link: {name: 'zt*', kind: bridge}}
Passed            absent: {route: {to: 10.3.0.1}}
UnwantedPresent   absent: {route: {to: 10.2.0.1}}
UnwantedPresent   absent: {route: {to: 0.0.0.0/0}}
Passed            absent: {route: {to: 10.2.3.0/24}}
UnwantedPresent   absent: {route: {to: 10.2.0.0/16}}
ProbeInvalid      absent: {route: {link: eth0, table: 200}}
FactMissing       absent: {rule: {fwmark: '${config.old:-}'}}
FactMissing       absent: {address: {link: zt1, ip: '${config.old:-}'}}
DaemonNotReady    anyOf: [{socket: {port: 1, ifNeverSeen: warn}}, {http: {url: URL, json: {ready: false}}}]
Passed            absent: {address: {link: cni0}}
UnwantedPresent   absent: {rule: {fwmark: 16}}
UnwantedPresent   absent: {file: {path: '/run/a/*', contains: ok}}
UnwantedPresent   absent: {socket: {port: 1450}}
Passed            absent: {socket: {port: 1451}}
FactMissing       absent: {link: {name: '${config.link}'}}
Passed            anyOf: [{link: {name: '${config.link}'}}, {socket: {port: 1}}, {http: {url: URL}}]
Passed            anyOf: [{link: {name: wg0}}, {absent: {link: {name: cni0}}}]
LinkMissing       anyOf: [{link: {name: wg0}}, {socket: {port: 1}}]
FactMissing       anyOf: [{link: {name: wg0}}, {link: {name: '${config.link}'}}]
CommandNotRun     anyOf: [{link: {name: wg0}}, {exec: {command: [/none]}}]
"""


@pytest.mark.parametrize("row", TABLE.replace("URL", f"'{URL}'").strip().splitlines())
def test_a_form_gives_its_reason(tmp_path, row):
    reason, text = row.split(maxsplit=1)
    assert judged(tmp_path, text).reason == reason


@pytest.mark.parametrize(
    ("reply", "grade"),
    [
        pytest.param(Reply(status=200, body='{"ready": false}'), "fail", id="says not ready"),
        pytest.param(Reply(status=200, body='{"other": 1}'), "warn", id="another program"),
        pytest.param(Reply(status=200, body="[" * 100_000), "warn", id="not JSON"),
        pytest.param(Reply(status=200, body='{"ready": tr', truncated=True), "unknown", id="too long"),
    ],
)
def test_only_a_field_with_another_value_fails_an_endpoint_that_was_never_seen(tmp_path, reply, grade):
    text = f"http: {{url: '{URL}', json: {{ready: true}}, ifNeverSeen: warn}}"
    assert judged(tmp_path, text, reply).grade == grade


@pytest.mark.parametrize(
    "text",
    [
        "link: {name: a-name-of-16-byte}",
        "link: {name: eth0, mac: auto}",
        "address: {ip: 10.0.0.1, within: 'fd00::/8'}",
        "route: {to: 10.0.0.0/8, table: 0}",
        "rule: {from: 10.0.0.0/8, to: 'fd00::/8'}",
        "rule: {priority: -1}",
        "sysctl: {name: net.core.somaxconn, min: 2, max: 1}",
        "sysctl: {name: net.core.somaxconn, min: 2, value: 1}",
        "sysctl: {name: 'net.core.?', min: 2}",
        "file: {path: /run/a, maxAge: 0s}",
        "file: {path: '/run/*/state'}",
        "socket: {path: '/run/*.sock'}",
        f"http: {{url: '{URL}', status: 20}}",
        f"http: {{url: '{URL}', below: [2, 1]}}",
        "peerRoutes: {direct: false}",
        "anyOf: [{link: {name: wg0}}, {absent: {file: {path: '/run/*/state'}}}]",
    ],
)
def test_what_could_only_fail_still_loads_but_is_named_and_unknown(tmp_path, text):
    (problem,) = assemble([DropIn("f", False, loaded(text))]).problems
    assert f"probes[0].{text.partition(':')[0]}." in problem.message
    result = judged(tmp_path, text)
    assert (result.grade, result.reason) == ("unknown", "ProbeInvalid")


@pytest.mark.parametrize("match", ["fileExists: '/run/*/off'", "nodeAnnotation: 'acme.example/*'"])
def test_a_match_that_can_never_hold_is_named(match):
    (problem,) = assemble([DropIn("f", False, loaded(f"link: {{name: a}}, unless: {{{match}}}"))]).problems
    assert f"probes[0].unless.{match.partition(':')[0]}: " in problem.message


def test_no_built_in_probe_has_a_flaw():
    assert not [
        flaw for profile in built_in().values() for p in profile.probes for flaw in registry.flaws_of(p)
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("link: {name: a, minMtu: big}", "minMtu: 'big' is not a whole number, or a fact"),
        ("link: {name: a, minMtu: '${confg.mtu}'}", "unknown fact confg"),
        ("rule: {table: mian}", "'mian' is not a number, a fact, or one of main"),
        ("anyOf: []", "anyOf"),
        ("anyOf: [{link: {name: a}, file: {path: /a}}]", "exactly one kind, not link, file"),
        ("anyOf: [{link: {name: '${peer.name}'}}]", "only inside peerRoutes"),
        ("absent: {http: {url: 'http://a/'}}", "absent.http: unknown key"),
        ("grpc: {path: /a, port: 1}", "either path or port"),
        ("grpc: {port: 1, insecure: true}", "needs tls"),
        ("http: {url: 'http://a/', caFile: /ca}", "need an https URL"),
        ("http: {url: 'https://a/', tokenFile: token}", "absolute path"),
        ("http: {url: 'https://a/', json: {$.ready: true}}", "must be a path"),
        ("link: {name: a}, failAfter: 2h", "at most 1h"),
    ],
)
def test_a_new_form_that_makes_no_sense_is_refused(text, message):
    with pytest.raises(UserError) as raised:
        loaded(text)
    assert message in str(raised.value)


def test_docs_must_be_a_web_address():
    with pytest.raises(UserError, match="http or https URL"):
        yamlfile.load(f"{HEAD}docs: 'javascript:alert(1)'".encode(), formats.ProfileFormat, "f")


@pytest.mark.parametrize(
    "kind", [{"http": {"url": "http://192.0.2.9/"}}, {"grpc": {"host": "192.0.2.9", "port": 1}}]
)
def test_a_token_is_sent_to_no_other_host(tmp_path, kind):
    ((key, values),) = kind.items()
    assert judged(tmp_path, f"{key}: {json.dumps(values | {'tokenFile': '/t'})}").reason == "TargetNotAllowed"


def test_what_cannot_be_seen_is_not_absent(tmp_path):
    text = one_probe(absent={"file": {"path": "/etc/acme/*.conf"}})
    seen = look_with(tmp_path, text, mounts=Mounts(str(tmp_path), ["/profiles"]))
    assert result_of(seen, "acme/a").reason == "NotMounted"


def test_a_command_among_alternatives_is_as_guarded_and_as_secret_as_any(tmp_path):
    alternatives = [{"file": {"path": "/none"}}, {"exec": {"command": ["touch", str(tmp_path / "ran")]}}]
    path = put(tmp_path, "/etc/netready/profiles.d/acme.yaml", one_probe(anyOf=alternatives))
    assert result_of(probe_all(tmp_path), "acme/a").reason == "ExecNotAllowed"
    assert not (tmp_path / "ran").exists()
    stored = repr(
        masking.without_arguments(yamlfile.load(path.read_bytes(), formats.ProfileFormat, "f")).probes
    )
    assert "/none" in stored and "touch" not in stored


def test_an_extension_names_itself_beside_its_own_probes(tmp_path):
    seen = look_with(tmp_path, one_probe(file={"path": "/none"}) + "extends: node\nversion: '2'\n")
    assert {outcome.name: outcome.origin.version for outcome in seen.outcomes if outcome.origin} == {
        "node/a": "2"
    }


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("echo ${node.labels.odd} ${node.name}", "a'b $(id) n1"),
        ("echo '${node.name}' \"it's\" ${node.labels.odd}", "n1 it's a'b $(id)"),
        ("A=1; echo ${A} $${A}", "1 1"),
        ('echo "${node.labels.odd}"', None),
        ("sh -c 'echo ${node.labels.odd}'", None),
    ],
)
def test_a_fact_in_a_command_is_one_word_or_the_command_is_left_out(tmp_path, command, printed):
    remedy = json.dumps(f"Mend ${{node.name}}. On the node, as root: `{command}`")
    given = judged(tmp_path, f"link: {{name: wg0}}, remedy: {remedy}").remedy
    outputs = [
        subprocess.check_output(["bash", "-c", command.text], text=True)
        for command in commands.commands_in(given)
    ]
    assert given.startswith("Mend n1.") and outputs == ([f"{printed}\n"] if printed else [])


def test_a_misspelt_fact_in_a_remedy_is_named():
    profile = loaded("link: {name: a}, remedy: 'See ${HOME} on ${node.nmae}.'")
    (problem,) = assemble([DropIn("f", False, profile)]).problems
    assert "remedy: unknown fact node.nmae: did you mean name?" in problem.message


def test_python_sees_the_selected_config():
    config = host().cni_config()
    assert (config.name, config.plugin("acme")["mtu"], config.plugin("other")) == ("n", 1450, None)
    assert FakeHost().cni_config() is None


@pytest.mark.parametrize("wrong", [{"fail_after": -1}, {"overruled_by": "trial"}, {"severity": "low"}])
def test_python_refuses_what_a_profile_would(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        probe(Condition.IPAM, **wrong)


def test_a_python_probe_opts_in_as_a_profiles_does(tmp_path):
    declared = (
        probe(Condition.IPAM, name="opted", overruled_by="pod", fail_after=90)(print).declaration,
        probe(Condition.IPAM, name="mild", severity="warn")(print).declaration,
    )
    given = {
        ("python_probe", "acme", declaration.name, 5): failed("Down", "down") for declaration in declared
    }
    given["python_plugin", "acme"] = declared
    seen = probe_all(tmp_path, config={"probes": {"plugins": ["acme"]}}, given=given)
    found = [
        (o.result.grade, o.overruled_by, o.fail_after) for o in seen.outcomes if o.name.startswith("acme/")
    ]
    assert found == [("fail", "pod", 90), ("warn", "nothing", None)]
