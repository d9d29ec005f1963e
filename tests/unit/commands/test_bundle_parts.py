import asyncio
import io
import json
import tarfile

import pytest

from netready.commands import bundle
from netready.commands.bundle import archive, scrub, selection
from netready.util.errors import UserError

SECRET = "hunter2hunter2"


@pytest.mark.parametrize(
    "line",
    [
        "GET https://me:{}@example.com/a",
        "socks5://me:p@{}@example.com",
        "Authorization: Basic {}",
        "sent Bearer {} again",
        "eyJhbGciOiJ.eyJzdWIiOi.{}",
        "joined with abc123.{}ab",
        "k8s-aws-v1.{}ab",
        '{{"k8s_auth_token": "a {}"}}',
        'msg="{{\\"password\\":\\"{}\\"}}"',
        "url?a=1&access_token={}&b=2",
        "--api-key {}",
        "SECRET_KEY={}",
        "--encryption-key={}",
        '"client-key-data": "{}"',
        "passphrase={}",
        "password:  {}",
        "https://me:pa/{}@example.com",
        '{{"tokens":["a", "{}"]}}',
        '{{"credentials":{{"user": "a", "pass": "{}"}}}}',
        "AWS_SECRET_ACCESS_KEY={}",
        "-----BEGIN EC PRIVATE KEY-----\n{}\n-----END EC PRIVATE KEY-----",
        "-----BEGIN PRIVATE KEY-----\n{}",
    ],
)
def test_what_looks_secret_goes(line):
    assert SECRET not in scrub.log(line.format(SECRET).encode(), {})


@pytest.mark.parametrize(
    "line",
    [
        "taint netready/cni added, key: netready/cni",
        "the token in /etc/cni/net.d/calico-kubeconfig has expired",
        "https://10.0.0.1:6443/api registry.example.com/netready@sha256:ab12",
        "node01.abcdefghijklmnop.example.com and events/node-1.18a2b3c4d5e6f708",
    ],
)
def test_the_rest_stays(line):
    assert scrub.log(line.encode(), {}) == f"{line}\n"


def test_the_canarys_key_goes_and_its_addresses_stay():
    canary = json.dumps({"addresses": ["10.244.1.2"], "key": SECRET})
    node = scrub.kubernetes_object({"metadata": {"annotations": {"netready/canary": canary}}})
    assert json.loads(node["metadata"]["annotations"]["netready/canary"]) == {
        "addresses": ["10.244.1.2"],
        "key": "REDACTED",
    }


def test_a_config_that_cannot_be_parsed_is_left_out():
    found = scrub.kubernetes_object({"data": {"config.yaml": f"a: [{SECRET}"}})["data"]["config.yaml"]
    assert "cannot be parsed" in found and SECRET not in found


def test_a_rare_fault_is_not_crowded_out():
    assert list(selection._interleaved({"a": "common", "b": "common", "c": "common", "d": "rare"}))[:2] == [
        "a",
        "d",
    ]


def test_what_is_over_the_limit_is_named(monkeypatch):
    monkeypatch.setattr(archive, "MOST_BYTES", 10)

    async def fill():
        with tarfile.open(fileobj=io.BytesIO(), mode="w") as tar:
            made = archive.Archive(tar, "b", 1)
            for name in ("first", "second"):
                made.add(name, "123456")
            return tar.getnames(), list(made.missing)

    assert asyncio.run(fill()) == (["b/first"], ["second"])


def test_no_file_is_replaced(tmp_path):
    (path := tmp_path / "b").write_text("mine")
    with pytest.raises(UserError, match="File exists"), bundle._created(str(path)):
        pass
    assert path.read_text() == "mine"
