import json
from pathlib import Path
from typing import Any

import jsonschema
import pytest
import yaml

from netready import Hop, Link, Route
from netready.commands import main
from netready.commands.schema import schema
from netready.testing import FakeHost, Reply, run_profile
from netready.util import yamlfile

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "docs/examples/acme.yaml"
HEAD = "apiVersion: netready/v1\nkind: Profile\nname: acme\n"


def probes(*bodies):
    return HEAD + "probes:\n" + "".join(f"- {{condition: KernelReady, {body}}}\n" for body in bodies)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (probes("name: a, link: {nmae: x}"), "probes[0].link.nmae: unknown key; did you mean name?"),
        (probes("name: a"), "probes[0]: a probe has exactly one kind"),
        (probes("name: a, link: {name: x}, file: {path: /x}"), "exactly one kind, not link, file"),
        (probes("name: a, file: {path: x}"), "probes[0].file: path: 'x' must be an absolute path"),
        (
            probes("name: a, route: {to: 10.0.0.0/40}"),
            "probes[0].route: to: '10.0.0.0/40' is not an IP address",
        ),
        (probes("name: a, http: {url: 'localhost:9'}"), "must look like http://"),
        (probes("name: a, exec: {command: ls}"), "probes[0].exec.command: expected a list"),
        (probes("name: a, sysctl: {name: kernel.hostname, value: x}"), "probes[0].sysctl.name"),
        (probes("name: a, link: {name: '${node.nmae}'}"), "unknown fact node.nmae: did you mean name?"),
        (probes("name: a, exec: {command: [sh, -c, 'echo ${HOME}']}"), "write $${ for a plain ${"),
        (probes("name: a, link: {name: x}", "name: a, link: {name: y}"), "probes[1].name: a appears twice"),
        (probes("name: a, requires: b, link: {name: x}"), "probes[0].requires: no probe named b"),
        (probes("name: a, requires: node/confg, link: {name: x}"), "did you mean node/config?"),
        (
            probes("name: a, requires: b, link: {name: x}", "name: b, requires: a, link: {name: x}"),
            "in a circle",
        ),
        (probes(*(f"name: p{n}, link: {{name: x}}" for n in range(65))), "length <= 64"),
        (probes("name: a, link: {name: x}").replace("KernelReady", "Kernel"), "did you mean KernelReady?"),
        (HEAD + "probes: [{name: a, link: {name: x}}]", "probes[0]: missing key `condition`"),
        (HEAD + "extends: node\nmatch: {pluginType: x}", "node applies everywhere"),
        (HEAD + "extends: flanel", "did you mean flannel?"),
        (HEAD.replace("v1", "v2"), "apiVersion: 'netready/v2' is not known"),
        ("timing: {failAfter: soon}", "timing.failAfter"),
    ],
)
def test_an_error_gives_file_key_and_cause(tmp_path, capsys, text, message):
    (path := tmp_path / "file.yaml").write_text(text)
    assert main(["validate", str(path)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"{path}: ") and message in line


def test_a_mistyped_probe_in_the_config_is_a_warning(tmp_path, capsys):
    (path := tmp_path / "config.yaml").write_text("probes: {disable: [node/conntrak, 'flannel/*']}")
    assert main(["validate", "-o", "json", str(path)]) == 0
    (warning,) = json.loads(capsys.readouterr().out)["files"][0]["warnings"]
    assert "did you mean node/conntrack?" in warning


@pytest.mark.parametrize(
    "path",
    [EXAMPLE, *sorted(ROOT.glob("agent/netready/profiles/builtin/*.yaml"))],
    ids=lambda path: path.name,
)
def test_every_shipped_profile_satisfies_the_code_and_the_schema(path):
    assert main(["validate", str(path)]) == 0
    jsonschema.validate(yaml.safe_load(path.read_text()), schema("profile"))


@pytest.mark.parametrize("path", sorted(ROOT.glob("agent/netready/**/*.yaml")), ids=lambda path: path.name)
def test_the_quick_reader_of_shipped_files_agrees_with_the_strict_one(path):
    assert yamlfile.load_shipped(path, Any) == yamlfile.parse(path.read_bytes(), path.name)


@pytest.mark.parametrize(
    "document", [{"timing": {"failAfter": 10}}, {"taint": {}}, {"cni": {"binDirs": "x"}}]
)
def test_the_schema_refuses_what_the_code_refuses(document):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, schema("config"))


@pytest.mark.parametrize("kind", ["config", "profile"])
def test_the_published_schemas_are_current(kind):
    published = json.loads((ROOT / f"docs/schemas/{kind}.json").read_text())
    assert published == json.loads(json.dumps(schema(kind))), "run scripts/render-manifests"


def test_a_vendor_can_run_a_profile_on_a_made_up_node():
    config = '{"cniVersion": "1.0.0", "name": "acme", "type": "acme-cni", "clusterCIDR": "10.77.0.0/16"}'
    parts = {
        "files": {"/etc/cni/net.d/10-acme.conf": config},
        "links": [Link("acme0")],
        "routes": [Route("unicast", "10.77.0.0/16", hops=(Hop("acme0"),))],
        "replies": {"http://127.0.0.1:9000/ready": Reply(status=200)},
    }

    def grades(**changes):
        return {
            name: result.grade for name, result in run_profile(EXAMPLE, FakeHost(**parts | changes)).items()
        }

    assert grades() == {"daemon": "pass", "tunnel": "pass", "cluster-route": "pass"}
    assert grades(links=[], replies={}) == {"daemon": "fail", "tunnel": "fail", "cluster-route": "unknown"}
    assert grades(files={}) == {}
