"""No drop-in may end the agent, or fail a node on something that was never tried."""

import json

import pytest

from netready import Address, Grade, Node
from netready.commands import main
from netready.host.linux.mounts import Mounts
from netready.testing import FakeHost, Reply, run_profile
from unit.support import probe_all, put, result_of

HEAD = "apiVersion: netready/v1\nkind: Profile\nname: acme\n"
NEEDS_FLAG = "probes: [{name: a, condition: KernelReady, file: {path: /flag}}]\n"


def one_probe(**keys):
    return HEAD + f"probes: [{json.dumps({'name': 'a', 'condition': 'KernelReady'} | keys)}]\n"


def look_with(tmp_path, text, **options):
    put(tmp_path, "/profiles/acme.yaml", text)
    return probe_all(tmp_path, probe_dirs=[str(tmp_path / "profiles")], **options)


def from_drop_ins(seen):
    return {o.name: o.result.grade for o in seen.outcomes if not o.name.startswith("node/")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("match: {linkExists: '${nonsense}'}\n", "unknown fact nonsense"),
        ("match: {pluginType: }\n", "match.pluginType: has no value"),
        ("match: [{pluginType: ''}]\n", "match[0].pluginType: has no value"),
        pytest.param(f"match: {{facts: {{family: 0x{'f' * 5000}}}}}\n", "256 digits", id="number"),
        pytest.param(f"match: {{linkExists: '${{{':-' * 100_000}'}}\n", "is not a fact", id="never closed"),
        pytest.param(
            "a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} {'[' * 19}*a{n}{']' * 19}\n" for n in range(40)),
            "nested deeper",
            id="deep by aliases",
        ),
        pytest.param(
            f"podLinks: [&a {'x' * 100_000}{', *a' * 10_000}]\n", "counting aliases", id="long by aliases"
        ),
    ],
)
def test_a_broken_profile_is_a_problem_and_fails_nothing(tmp_path, text, message):
    seen = look_with(tmp_path, HEAD + NEEDS_FLAG + text)
    (problem,) = seen.problems
    assert message in problem.message
    assert list(from_drop_ins(seen).values()) == [Grade.UNKNOWN]


@pytest.mark.parametrize(
    "match",
    [
        pytest.param(f"{{facts: {{'node.labels.a.{'1' * 5000}': x}}}}".replace("{'", "{? '"), id="index"),
        pytest.param(f"{{fileExists: {'/profiles/..' * 20_000}/absent}}", id="path"),
        pytest.param("{pluginType: [], facts: {family: ipv4}}", id="no type"),
    ],
)
def test_a_match_that_cannot_be_worked_out_does_not_hold(tmp_path, match):
    seen = look_with(tmp_path, f"{HEAD}{NEEDS_FLAG}match: {match}", labels={"a": "[1]"})
    assert (seen.problems, from_drop_ins(seen)) == ((), {})


def test_a_broken_profile_keeps_to_its_list_of_matches(tmp_path):
    seen = look_with(tmp_path, HEAD + NEEDS_FLAG + "match: [{pluginType: a}, {pluginType: b}]\ntypo: 1")
    assert (len(seen.problems), from_drop_ins(seen)) == (1, {})


def test_a_chain_of_prerequisites_longer_than_the_stack(tmp_path):
    for file in range(12):
        probes = [
            {"name": f"p{n}", "condition": "KernelReady", "file": {"path": "/"}}
            | {"requires": f"p{n + 1}" if n < 63 else f"v{file + 1:02}/p0"}
            for n in range(64)
        ]
        text = HEAD.replace("acme", f"v{file:02}") + f"probes: {json.dumps(probes)}"
        put(tmp_path, f"/profiles/{file:02}.yaml", text)
    seen = probe_all(tmp_path, probe_dirs=[str(tmp_path / "profiles")])
    assert result_of(seen, "v00/p0").reason == "PrerequisiteCycle"


def test_an_excuse_that_cannot_be_seen_may_hold(tmp_path):
    text = one_probe(file={"path": "/profiles/flag"}, unless={"fileExists": "/etc/acme/off"})
    assert from_drop_ins(look_with(tmp_path, text)) == {"acme/a": Grade.FAIL}
    assert from_drop_ins(look_with(tmp_path, text, mounts=Mounts(str(tmp_path), ["/profiles"]))) == {}


@pytest.mark.parametrize(
    "kind",
    [
        {"file": {"path": "/profiles", "maxAge": "1h"}},
        {"http": {"url": "http://user:hunter2@127.0.0.1:${config.port:-none}/?key=hunter2"}},
        {"http": {"url": "${config.scheme:-ftp}://127.0.0.1:1/?key=hunter2"}},
    ],
)
def test_a_question_that_cannot_be_put_is_unknown(tmp_path, kind):
    result = result_of(look_with(tmp_path, one_probe(**kind)), "acme/a")
    assert result.grade is Grade.UNKNOWN and "hunter2" not in repr(result)


def run(tmp_path, host, **keys):
    return run_profile(put(tmp_path, "acme.yaml", one_probe(**keys)), host)["a"].grade


@pytest.mark.parametrize("url", ["http://${node.ip}:9000/", "http://[${node.ip}]:9000/"])
def test_a_url_can_name_an_ipv6_node(tmp_path, url):
    host = FakeHost(
        node=Node("n1", addresses=("fd00::2",)),
        addresses=[Address("eth0", "fd00::2/64")],
        replies={"http://[fd00::2]:9000/": Reply(status=200)},
    )
    assert run(tmp_path, host, http={"url": url}) is Grade.PASS


def test_localhost_is_either_loopback_address(tmp_path):
    host = FakeHost(replies={"::1:9000": Reply()})
    assert run(tmp_path, host, socket={"host": "localhost", "port": 9000}) is Grade.PASS


def test_a_figure_that_is_no_number_is_not_compared(tmp_path):
    host = FakeHost(replies={"http://localhost/": Reply(status=200, body='{"used": NaN, "total": 4}')})
    assert run(tmp_path, host, http={"url": "http://localhost/", "below": ["used", "total"]}) is Grade.SKIPPED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD.replace("acme", "acmé"), "name: 'acmé' is not a short name of ASCII"),
        (HEAD.replace("kind: ", "kind:\xa0"), "line 2: a non-breaking space"),
        (f"```yaml\n{HEAD}```", "line 1: a Markdown fence"),
        (HEAD + "include: [flanel/overlay]", "did you mean flannel/overlay"),
        (HEAD + "include: ['*']", "include: more than the limit of 64 probes"),
        pytest.param(HEAD + f"disable: [{'a, ' * 257}]", "disable: more items than the limit", id="list"),
        (one_probe(exec={"command": ["true"], "env": {"A=b": "c"}}), "a variable with = in its name"),
        ('networks: [{name: "a\\n", attachment: a/b}]', "networks[0].name: 'a\\n' is not"),
        ("networks: [{name: a, attachment: b}]", "'b' is not a namespace/name"),
        ("networks: [{name: a, attachment: a/b, nodeSelector: {a: true}}]", "put quotes around it"),
    ],
)
def test_validate_names_the_slip(tmp_path, capsys, text, message):
    assert main(["validate", str(put(tmp_path, "file.yaml", text))]) == 2
    assert message in capsys.readouterr().err


def test_only_the_first_few_missing_prerequisites_are_named(tmp_path):
    seen = look_with(tmp_path, one_probe(file={"path": "/"}, requires=[f"node/p{n}" for n in range(200)]))
    assert len(seen.problems) == 5


def test_an_empty_file_is_not_silently_valid(tmp_path, capsys):
    assert main(["validate", str(put(tmp_path, "acme.yaml", ""))]) == 0
    assert "is not a profile" in capsys.readouterr().err


def test_two_probes_that_get_one_name_both_run(tmp_path):
    probes = [
        {"name": "tun", "condition": "InterfacesReady", "family": "each", "file": {"path": "/${family}"}},
        {"name": "tun-ipv6", "condition": "InterfacesReady", "file": {"path": "/ipv4"}},
    ]
    put(tmp_path, "/ipv4", "")
    put(
        tmp_path,
        "/profiles/acme.yaml",
        {"apiVersion": "netready/v1", "kind": "Profile", "name": "acme", "probes": probes},
    )
    seen = probe_all(
        tmp_path, probe_dirs=[str(tmp_path / "profiles")], pod_cidrs=("10.1.0.0/24", "fd00::/64")
    )
    grades = {
        outcome.name: outcome.result.grade for outcome in seen.outcomes if outcome.name.startswith("acme/")
    }
    assert grades == {"acme/tun": "pass", "acme/tun-ipv6#2": "fail", "acme/tun-ipv6": "pass"}
    assert "two probes are named acme/tun-ipv6" in seen.problems[0].message


@pytest.mark.parametrize(
    ("head", "requires", "message"),
    [
        ("include: [node/binaries]", "binaries", "probes: requires goes in a circle"),
        ("extends: node", "binaries", "probes: requires goes in a circle"),
        ("extends: node", "absent", "probes[0].requires: no probe named node/absent"),
    ],
)
def test_prerequisites_that_go_wrong_only_once_profiles_are_combined(
    tmp_path, capsys, head, requires, message
):
    put(tmp_path, "/profiles/later.yaml", HEAD.replace("acme", "later") + "extends: node")
    seen = look_with(tmp_path, one_probe(name="config", requires=requires, file={"path": "/"}) + head)
    (problem,) = seen.problems
    assert problem.source.endswith("acme.yaml") and message in problem.message
    assert Grade.FAIL not in from_drop_ins(seen).values()
    assert main(["validate", problem.source]) == 2
    assert message in "".join(capsys.readouterr())
