"""`netready test`, as a vendor meets it."""

import json
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
import yaml

from netready.commands import main
from netready.commands.schema import schema
from netready.host.view import READS
from netready.replay.cases.daemons import Daemons
from netready.replay.cases.filesystem import FileSystem
from netready.replay.cases.kernel import Kernel
from netready.replay.cases.source import DescribedNode

ROOT = Path(__file__).parents[3]
PROFILE = """\
apiVersion: netready/v1
kind: Profile
name: acme
match: {pluginType: acme-cni}
probes:
  - {name: tunnel, condition: InterfacesReady, link: {name: acme0}}
  - {name: mesh, condition: RoutesReady, when: {config: {mesh: true}}, route: {to: 10.0.0.0/8}}
"""
HEAD = """\
apiVersion: netready/v1
kind: Cases
given:
  cni: {type: acme-cni}
  links: {acme0: }
cases:
"""
HEALTHY = "  - {name: healthy, expect: {ready: true, others: pass}}\n"
WRONG = """\
  - name: "no <tunnel> \\e[31m"
    without: {links: acme0}
    expect:
      probes:
        tunnel: pass
        mesh: {result: fail, reason: RouteMissing}
      conditions: {InterfacesReady: true}
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def with_files(cases, *flags, profile=PROFILE):
        Path("acme.yaml").write_text(profile)
        Path("cases.yaml").write_bytes(cases if isinstance(cases, bytes) else cases.encode())
        code = main(["test", "acme.yaml", "cases.yaml", *flags])
        said = capsys.readouterr()
        return code, said.out + said.err

    return with_files


@pytest.mark.parametrize(
    ("name", "pod_range", "missing"),
    [("node/range-width-ipv6", "10.244.0.0/24", "IPv6"), ("node/range-width", "fd00:244::/64", "IPv4")],
)
def test_a_probe_of_a_family_that_the_node_lacks_names_that_family(run, name, pod_range, missing):
    case = {"name": "a", "given": {"node": {"podCIDRs": pod_range}}, "expect": {"probes": {name: "pass"}}}
    code, said = run(f"{HEAD}  - {json.dumps(case)}\n")
    assert code == 1 and f"absent: the node has no {missing} pods" in said


def test_a_difference_gives_the_line_and_both_sides(run):
    code, said = run(HEAD + HEALTHY + WRONG)
    assert code == 1
    assert said.splitlines() == [
        "ok    cases.yaml: healthy",
        "FAIL  cases.yaml: no <tunnel> \\x1b[31m",
        "      line 12: acme/tunnel",
        "        expected  pass",
        "        found     fail (LinkMissing): the link acme0 does not exist",
        "      line 13: acme/mesh",
        "        expected  fail (RouteMissing)",
        "        found     absent: when does not hold: config mesh = true (it is not set)",
        "      line 14: netready/InterfacesReady",
        "        expected  True",
        "        found     False (LinkMissing): the link acme0 does not exist",
        "",
        "FAILED  1 of 2 cases",
    ]


@pytest.mark.parametrize(
    "expect",
    [
        "{probes: {tunnel: {result: pass, reason: Other}}}",
        "{probes: {tunnel: {result: pass, message: other}}}",
        "{probes: {tunnel: {result: pass, remedy: other}}}",
        "{probes: {tunnel: absent}}",
        "{probes: {node/loopback: fail}}",
        "{others: [warn, fail]}",
        "{applies: false}",
        "{ready: unknown}",
        "{conditions: {ConnectivityReady: true}}",
    ],
)
def test_each_kind_of_expectation_can_fail(run, expect):
    assert run(HEAD + f"  - {{name: a, expect: {expect}}}")[0] == 1


def test_others_does_not_pass_for_a_profile_that_does_not_apply(run):
    code, said = run(HEAD + "  - {name: a, given: {cni: {type: acme}}, expect: {others: pass}}")
    assert code == 1 and "pluginType acme-cni (the node has acme)" in said


def test_junit_and_json(run):
    code, said = run(HEAD + HEALTHY + WRONG, "--junit", "out/results.xml", "-o", "json")
    root = ElementTree.parse("out/results.xml").getroot()
    assert (code, root.get("tests"), root.get("failures")) == (1, "2", "1")
    good, bad = root.iter("testcase")
    assert (good.get("name"), list(good), bad.get("line")) == ("healthy", [], "8")
    assert "acme/tunnel: expected pass, found fail" in bad.find("failure").get("message")
    assert "line 14: netready/InterfacesReady" in bad.find("failure").text
    assert [(case["passed"], case["report"]["ready"]) for case in json.loads(said)["cases"]] == [
        (True, True),
        (False, False),
    ]

    assert run(HEAD, "--junit", "out/results.xml")[0] == 2
    assert "nothing would be tested" in ElementTree.parse("out/results.xml").find(".//error").get("message")


def case(*lines):
    return HEAD + "  - name: a\n" + "".join(f"    {line}\n" for line in lines)


def giving(*lines):
    return case("expect: {ready: true}", "given:", *(f"  {line}" for line in lines))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (case(), "line 7: cases[0]: expect: the case expects nothing"),
        (case("expect: {probes: {}, others: []}"), "line 8: cases[0]: expect: the case expects nothing"),
        (
            case("expect:", "  probes:", "    tunel: absent"),
            "line 10: cases[0].expect.probes.tunel: no probe",
        ),
        (case("expect: {probes: {node/lopback: pass}}"), "did you mean node/loopback?"),
        (case("expect: {probes: {tunnel-ipv6: absent}}"), "no probe has this name"),
        (case("expect: {probes: {tunnel: }}"), "line 8: cases[0].expect.probes.tunnel: expected"),
        (
            case("expect: {probes: {tunnel: passes}}"),
            "probes.tunnel: 'passes' is not known; did you mean pass?",
        ),
        (case("expect: {conditions: {RouteReady: true}}"), "did you mean RoutesReady?"),
        (case("expect: {ready: true}", "after: b"), "line 9: cases[0].after: no earlier case"),
        (case("expect: {ready: true}", "lasting: 5s"), "line 9: cases[0]: lasting: needs `after`"),
        (
            case("expect: {ready: true}", "without: {links: acme1}"),
            "line 9: cases[0].without.links: the node",
        ),
        (case("expect: {ready: true}", "without: {routes: 10.0.0.0/8}"), "'10.0.0.0/8' was not given"),
        (case("expect: {ready: true}", "without: {sysctls: net.nope}"), "without.sysctls: the node has no"),
        (HEAD + HEALTHY + HEALTHY, "line 8: cases[1].name: healthy appears twice"),
        (
            giving("links:", "  a.1: {}", "  a.2: {mtu: big}"),
            "line 12: cases[0].given.links.a.2.mtu: expected",
        ),
        (giving("links:", "  a.1:", "    mut: 1"), "line 12: cases[0].given.links.a.1.mut: unknown key; did"),
        (giving("links: {a: {addresses: 10.0.0.256/24}}"), "links.a: addresses: '10.0.0.256/24' is not"),
        (
            giving("links: {a: {mac: 12:00:00:00:00:01}}"),
            "links.a.mac: expected `str`, got `int`; put quotes",
        ),
        (giving("links: {a: {master: br0}}"), "links.a.master: no link is named br0"),
        (
            giving("routes:", "- default dev acme0", "- default dev acme1"),
            "line 12: cases[0].given.routes[1]:",
        ),
        (giving("routes: default via 10.0.0.1"), "the gateway 10.0.0.1 is in no link's subnet"),
        (giving("routes: 10.0.0.1/8 dev acme0"), "has host bits set"),
        (giving("routes: default deb acme0"), "deb is not known; did you mean dev?"),
        (giving("routes: default dev acme0 table vpn"), "vpn is not a number"),
        (giving("rules: from 10.0.0.1"), "give one of lookup"),
        (giving("daemons: {9000: {}}"), "daemons.9000: a key must be text"),
        (giving("daemons: {'http://localhost:9000': {}}"), "is not a socket's path or HOST:PORT"),
        (giving("files: {etc/a: b}"), "files.etc/a: must be an absolute path"),
        (giving("files: {/a: b, /a/b: c}"), "files./a/b: /a is a file"),
        (giving("node: {labels: {day: 2024-13-45}}"), "line 10: month must be in 1..12"),
        (
            giving("settings: {timing: {failAfter: 3}}"),
            "line 10: cases[0].given.settings.timing.failAfter: 3",
        ),
        (giving("files: {/a: {json: {on: 1}}}"), "files./a: json: JSON cannot hold it"),
        (PROFILE, "line 2: kind: this is a profile"),
        ("", "line 1: missing key `apiVersion`"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_bad_case_file_gets_its_line_and_key(run, text, error):
    code, said = run(text)
    assert code == 2 and re.fullmatch(r"netready: cases.yaml: line \d+: .*\n", said) and error in said, said


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("{name: acme0}", "{nme: acme0}", "line 6: probes[0].link.nme: unknown key"),
        ("10.0.0.0/8", "\n      '${nod.ip}'", "line 7: probes[1]: route.to: unknown fact nod"),
        ("{mesh: true}", "{a: b,\n      c.d: {}}", "line 8: probes[1].when.config.c.d: expected"),
        (
            "name: mesh,",
            "name: mesh,\n      requires: node/nope,",
            "line 8: probes[1].requires: no probe named",
        ),
        ("name: acme\n", "name: acme\nextends: flanel\n", "line 4: extends: no profile named flanel"),
    ],
)
def test_a_bad_profile_gets_its_line_and_key(run, capsys, old, new, error):
    code, said = run(HEAD + HEALTHY, profile=PROFILE.replace(old, new))
    assert code == 2 and f"acme.yaml: {error}" in said
    assert main(["validate", "acme.yaml", "cases.yaml"]) == 2
    validated = capsys.readouterr()
    assert f"acme.yaml: {error}" in validated.err and "cases.yaml: a valid case file" in validated.out


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows(run, encoding):
    code, said = run((HEAD + HEALTHY + WRONG).replace("\n", "\r\n").encode(encoding))
    assert code == 1 and "line 12: acme/tunnel" in said


def test_a_directory_of_cases_an_extension_and_a_built_in_name(run, capsys):
    Path("profiles").mkdir()
    Path("profiles/base.yaml").write_text(PROFILE)
    extension = PROFILE.replace("name: acme\n", "name: extra\nextends: acme\n").replace("acme0", "extra0")
    expecting = HEAD + "  - {name: a, expect: {probes: {tunnel: {result: fail, message: extra0}}}}"
    assert run(expecting, "--probe-dir", "profiles", profile=extension)[0] == 0

    Path("all").mkdir()
    assert main(["test", "weave", "all"]) == 2
    Path("all/weave.yml").write_bytes((ROOT / "tests/cases/weave.yaml").read_bytes())
    assert (main(["test", "weave", "all"]), main(["test", "waeve", "all"])) == (0, 2)
    assert "did you mean weave?" in capsys.readouterr().err


def test_every_form_of_probe_can_be_described(capsys):
    here = Path(__file__).parent
    code = main(["test", str(here / "forms.yaml"), str(here / "forms-cases.yaml")])
    assert code == 0, capsys.readouterr()


def test_the_manuals_example(run):
    (example,) = re.findall(r"# cases.yaml\n(.*?)```", (ROOT / "docs/vendors.md").read_text(), re.S)
    jsonschema.validate(yaml.safe_load(example), schema("case"))
    assert run(example, profile=(ROOT / "docs/examples/acme.yaml").read_text())[0] == 0


def test_it_imports_nothing_that_needs_linux():
    script = "import sys, netready.commands.test, netready.testing; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"pyroute2.netlink", "asyncinotify", "psutil", "aiohttp"}.intersection(loaded.stdout.split())


def test_a_described_node_answers_every_read():
    """But for those of the agent's own profiles, and of a Python plugin that has loaded."""
    never_made = {"own_listing", "own_text", "python_probe"}
    answered = {name for part in (DescribedNode, Kernel, FileSystem, Daemons) for name in vars(part)}
    assert {name for name, read in READS.items() if not read.given} - answered == never_made


def test_others_does_not_hold_where_no_probe_ran(tmp_path, capsys):
    (profile := tmp_path / "acme.yaml").write_text(
        PROFILE.replace("link: {name", "when: {config: {mdoe: x}}, link: {name")
    )
    (cases := tmp_path / "cases.yaml").write_text(HEAD + HEALTHY)

    assert main(["test", str(profile), str(cases)]) == 1
    assert "no probe of acme ran" in capsys.readouterr().out
