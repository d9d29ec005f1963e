"""Secrets as programs print them, and the errors that look most like them."""

import pytest

from netready.util.secrets import Secrets, strike


@pytest.mark.parametrize(
    "said",
    [
        "dial user:hunter2@tcp(10.0.0.1:3306)/ipam",
        "proxyconnect admin:hunter2@proxy:3128",
        "postgres://admin:p@ss/hunter2@db:5432/ipam",
        r"https:\/\/admin:hunter2@host",
        "config {Name:acme Token:hunter Port:1}",
        '{"etcd_key":"hunter2"}',
        "{'auth': 'hunter'}",
        "ETCD_PASS: hunter2",
        "PGPASSWORD: hunter",
        "SECRET_KEY_BASE=hunter",
        "PASSWORD_1 = hunter",
        "<password>hunter</password>",
        '"token" => "hunter"',
        "invalid password 'hunter' for admin",
        'Get "/v1/status?a=1&sig=hunter"',
        "failed:token=hunter",
        "bad token: hunter2: expired",
        "+ curl -sf -u admin:hunter http://127.0.0.1:9000/",
        "curl --user 'admin:hunter' failed",
        "curl --proxy-user=admin:hunter failed",
    ],
)
def test_a_secret_that_nobody_told_us_of_is_struck(said):
    assert "hunter" not in strike(said)


@pytest.mark.parametrize(
    "said",
    [
        "failed to refresh token: RequestError: send request failed",
        "failed to get credentials: NoCredentialProviders: no valid providers in chain",
        "invalid token: x509: certificate has expired",
        "cannot read token: i/o timeout",
        "error reading credentials: can't open the file",
        'Get "https://10.96.0.1:443/version?timeout=1m0s"',
        "sysctl -w net.ipv4.tcp_syncookies=1",
        "flow cookie=0x0, pass=12 fail=1 useToken=true",
        'syncing key="kube-system/coredns-5d78" for key=node.k8s.io/not-ready',
        "NoIPv4OrIPv6AddressesAvailable",
        "ctr run -u 1000:1000 failed, see journalctl -u containerd: no entries",
        "pull quay.io/cilium/cilium:v1.16.0@sha256:abcd for 3: eth0@if7",
    ],
)
def test_an_error_keeps_its_cause(said):
    assert strike(said, strict=True) == said


def test_a_setting_about_a_secret_takes_no_word_out_of_other_messages():
    known = Secrets()
    auth = {"method": "token", "password": "hunter"}
    known.note_config({"secretNamespace": "kube-system", "credentialProvider": "default", "auth": auth})
    said = "no default route, and no token in kube-system for "
    assert known.strike(f"{said}hunter") == said + "${config.auth.password}"
