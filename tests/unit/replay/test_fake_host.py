"""What a profile finds on a FakeHost. Its reads are in tests/integration/test_host_contract.py."""

import base64
import json
import time

import pytest

from netready.testing import FakeHost, Reply, run_profile


@pytest.fixture
def grade(tmp_path):
    def of(host, **kind):
        probes = [{"name": "it", "condition": "CNIPluginReady", **kind}]
        profile = {"apiVersion": "netready/v1", "kind": "Profile", "name": "acme", "probes": probes}
        (path := tmp_path / "acme.yaml").write_text(json.dumps(profile))
        return run_profile(path, host)["it"].grade

    return of


@pytest.mark.parametrize(("left", "expected"), [(-3600, "fail"), (3600, "pass")])
def test_a_token_expires(grade, left, expected):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() + left}).encode()).decode().rstrip("=")
    host = FakeHost(files={"/kubeconfig": f"token: a.{claims}.b"})
    assert grade(host, token={"kubeconfig": "/kubeconfig"}) == expected


def test_what_answers_a_url_also_listens(grade):
    host = FakeHost(
        replies={
            "http://localhost:9000/ready": Reply(status=200),
            "http://localhost:9001/ready": Reply(error="connection refused"),
            "/run/acme.sock": Reply(),
            "127.0.0.1:7000": Reply(status=200, body="SERVING"),
        }
    )
    assert (grade(host, socket={"port": 9000}), grade(host, socket={"port": 9001})) == ("pass", "fail")
    assert grade(host, http={"url": "http://127.0.0.1:9000/other", "status": 404}) == "pass"
    assert grade(host, file={"path": "/var/run/acme.sock"}) == "pass"
    assert grade(host, grpc={"port": 7000}) == "pass"
    assert grade(host, grpc={"port": 7000, "tokenFile": "/none"}) == "unknown"
    assert grade(host, http={"url": "http://localhost:9000/ready", "tokenFile": "/none"}) == "unknown"
