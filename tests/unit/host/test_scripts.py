"""A script that could not run is told from one that found a fault, by the real shells."""

import asyncio
import os
import shutil
import sys

import pytest

from netready.host import scripts
from netready.host.hangs import HangGuard

SHELLS = ["/bin/sh", "/bin/bash"]


@pytest.fixture
def run(tmp_path):
    """As in the image: with the base tools, and without ip or curl."""
    tools = tmp_path / "tools"
    tools.mkdir()
    for name in ("sh", "bash", "grep", "timeout", "env", "head"):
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
        ("ip link show acme0 >/dev/null 2>&1 || { echo 'acme0 is down'; exit 1; }", "ip"),
        ("exec 2>/dev/null\nip route | grep -q acme0", "ip"),
        ("if ip route | grep -q blackhole; then exit 1; fi", "ip"),
        ("command -v curl >/dev/null || exit 1", "curl"),
        ("timeout 30 curl --version >/dev/null 2>&1 || exit 1", "curl"),
        ('TOOL=acmectl\nsaid=$("$TOOL" status 2>&1) || exit 1', "acmectl"),
        ("/usr/local/bin/acmectl status 2>/dev/null || exit 1", "/usr/local/bin/acmectl"),
        ("/opt/acme/bin/acmectl status || exit 1", "/opt/acme/bin/acmectl"),
        ("export PATH=/nowhere\nip link 2>/dev/null || exit 1", "ip"),
        ("acmectl", "acmectl"),
        ("set -eu\necho $NODE_NAME", "NODE_NAME"),
        ("set -e\n. /missing/common", "/missing/common"),
    ],
)
def test_a_missing_program_is_named(run, shell, body, missing):
    assert f" {missing} " in f" {run(text=f'#!{shell}' + os.linesep + body).error}".replace(":", " ")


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
        ("command -v curl || echo 'doing without'", 0),
    ],
)
def test_a_verdict_stands(run, shell, body, code):
    ended = run(text=f"#!{shell}\n{body}")
    assert (ended.code, ended.error) == (code, "")


def test_however_the_script_is_given(run, tmp_path):
    body = "acmectl 2>/dev/null || exit 1"
    (library := tmp_path / "library").write_text("check() { ip link 2>/dev/null; }")
    assert run("sh", "-ec", body).error.startswith("acmectl is not installed")
    assert run("bash", "-o", "pipefail", "-c", body).error.startswith("acmectl is not installed")
    assert run("sh", "-c", '"$0" 2>/dev/null || exit 1', "acmectl").error.startswith("acmectl is not")
    assert run("bash", text=body, mode=0o644).error.startswith("acmectl is not installed")
    assert run("timeout", "30", text=f"#!/bin/sh\n{body}").error.startswith("acmectl is not installed")
    assert run("sh", "-c", f". {library}; check || exit 1").error.startswith("ip is not installed")


def test_python_exits_1_where_it_cannot_run(run):
    assert "No module named 'acme_client'" in run(sys.executable, "-Sc", "import acme_client").error
    assert run(sys.executable, "-Sc", "raise ConnectionError").error == ""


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


def test_nothing_is_left_behind_and_no_room_is_no_obstacle(run, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(scripts, "_SCRATCH", str(scratch))
    assert run("sh", "-c", 'echo "$PATH"').stdout.count(str(scratch)) == 1
    scratch.rmdir()
    assert run("sh", "-c", "ip link 2>/dev/null || exit 1").error.startswith("ip is not installed")
