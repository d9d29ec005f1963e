"""A script that could not run is told from one that found a fault, by the real shells."""

import asyncio
import re
import shutil
import sys

import pytest

from netready.host.hangs import HangGuard
from netready.host.linux import scripts

SHELLS = ["/bin/sh", "/bin/bash"]


@pytest.fixture
def run(tmp_path):
    """As in the image: with the base tools, and without ip or curl."""
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in ("sh", "bash", "grep", "timeout", "env", "head", "nsenter"):
        (tools / name).symlink_to(shutil.which(name))

    def run(*command, text=None, mode=0o755):
        if text is not None:
            (script := tmp_path / "check").write_bytes(text.encode())
            script.chmod(mode)
            command = (*command, str(script))
        return asyncio.run(scripts.run(HangGuard(), set(), command, {"PATH": str(tools)}, 60))

    return run


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("body", "missing"),
    [
        ("ip link show acme0 || exit 1", "ip"),
        ("ip route | grep -q acme0", "ip"),
        ("if ip route | grep -q blackhole; then exit 1; fi", "ip"),
        ("eval 'ip link' || exit 1", "ip"),
        ("head -c 300000 /dev/zero >&2; echo >&2; ip link; head -c 300000 /dev/zero >&2; exit 1", "ip"),
        ("timeout 30 curl --version || exit 1", "curl"),
        ("env curl --version || exit 1", "curl"),
        ("nsenter ip link || exit 1", "ip"),
        ("/opt/acme/bin/acmectl status || exit 1", "/opt/acme/bin/acmectl"),
        ("acmectl", "acmectl"),
        ("acmectl 2>/dev/null", "127"),
        ("exit 126", "126"),
        ("/dev/null", "/dev/null"),
    ],
)
def test_a_missing_program_is_named(run, shell, body, missing):
    assert missing in re.findall(r"[\w/]+", run(text=f"#!{shell}\n{body}").error)


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("echo 'acme0 has no ip address, and curl would hang'; exit 1", 1),
        ("echo 'link acme0: not found' >&2; echo 'acme0: not found'; exit 1", 1),
        ("# /usr/local/bin/acmectl would say more\ngrep -q acme /no/such/file || exit 1", 1),
        ("read -r line </run/acme/no-such-state || exit 1", 1),
        ('test -x "$HOST_ROOT"/usr/bin/acmed || test -x ${HOST_ROOT}/usr/bin/acmed', 1),
        ("check() { return 1; }\nif false; then ip link; fi\ncheck", 1),
        ("head -c 300000 /dev/zero >&2; exit 1", 1),
        ('echo "acme: /usr/bin/acmed is down"; exit 1', 1),
        ('test -x "$HOST_ROOT$1" || exit 1; : /usr/sbin/acmed', 1),
        ("daemon=/usr/sbin/acmed; grep -qs $daemon /no/such/list || exit 1", 1),
        ("if command -v ip >/dev/null; then ip link; else grep -q acme0 /proc/net/dev; fi", 1),
        ("type ip || hash ip || exit 1", 1),
        ("acmectl 2>/dev/null || exit 1", 1),
        ("echo 'acme-mesh: peer: not found' >&2; exit 1", 1),
        ("echo 'the log has: sh: 1: ip: not found'; exit 1", 1),
        ("echo 'touch: /var/lib/acme: Read-only file system' >&2; exit 1", 1),
        ("command -v curl || echo 'doing without'", 0),
    ],
)
def test_a_verdict_stands(run, shell, body, code):
    ended = run(text=f"#!{shell}\n{body}")
    assert (ended.code, ended.error) == (code, "")


def test_python_says_that_a_command_was_not_found_in_its_own_way(run):
    assert "'ip'" in run(sys.executable, "-Sc", "import subprocess; subprocess.run(['ip'])").error
    ended = run(sys.executable, "-Sc", "open('/no/such/bin/acmed')")
    assert (ended.code, ended.error) == (1, "")


@pytest.mark.parametrize(
    ("text", "mode", "cause"),
    [
        ("#!/bin/sh\nexit 1\n", 0o644, "not executable"),
        ("#!/bin/sh\r\nexit 1\r\n", 0o755, "CRLF"),
        ("\ufeff#!/bin/sh\nexit 1\n", 0o755, "byte order mark"),
    ],
)
def test_a_file_that_cannot_start_says_why(run, text, mode, cause):
    ended = run(text=text, mode=mode)
    assert ended.code is None
    assert cause in ended.error


def test_a_script_gets_the_path_that_it_was_given(run, tmp_path):
    assert run("sh", "-c", 'echo "$PATH"').stdout == f"{tmp_path}/tools\n"
