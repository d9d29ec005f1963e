"""The host's contract, as Windows' Python keeps it under Wine on the very node that Linux is tested on."""

import json
from contextlib import ExitStack

import pytest
from msgspec.structs import replace

from integration.test_host_contract import CONTRACT, NODE, Real
from lab.wine import on_drive_z, program
from netready import Link, Route, Unreadable
from netready.commands.parser import SUMMARIES
from netready.host.facts import NOT_APPLICABLE, READ_FAILED, Binary, Failure
from netready.host.view import decode_answer

ONLY_ON_LINUX = {
    "link_names",
    "routes_out",
    "pod_address",
    "rules",
    "neighbour",
    "unanswered",
    "fdb",
    "sysctl",
}
# These rows rest on policy rules, on kinds of route that Windows lacks, or on Linux's /var/run.
OF_LINUX = {"10.244.0.9", "10.1.0.1", "10.4.0.1", "10.5.0.1", "127.0.0.5", "/var/run/acme/state"}
# Wine shows no lost carrier and no IPv6 route.
HIDDEN_BY_WINE = {"dead0", "10.2.0.1", "2001:db8::1"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("root")


@pytest.fixture(scope="module")
def namespace(prefix, root):
    with ExitStack() as stack:
        made = Real(NODE, root, stack).namespace
        with prefix.serving(made):
            yield made


@pytest.fixture
def ask(prefix, root, namespace):
    def answers(*keys):
        ended = prefix.run_python(namespace, "-m", "answer_reads", on_drive_z(root), input=json.dumps(keys))
        return [decode_answer(*pair) for pair in zip(keys, json.loads(ended.stdout), strict=True)]

    return answers


def comparable(answer):
    """Windows has no kinds of link. Wine cannot tell a link that is down from one that is unplugged."""
    if isinstance(answer, Link):
        return answer.name, answer.mac, answer.mtu, answer.up and answer.carrier
    if isinstance(answer, Route):
        # Wine takes Linux's metric for a hexadecimal number.
        return replace(answer, metric=None)
    return Unreadable if isinstance(answer, Failure) else answer


def test_each_read_gives_the_agreed_answer_or_does_not_apply(ask):
    rows = [row for row in CONTRACT if row[1][0] not in OF_LINUX | HIDDEN_BY_WINE]
    keys = [
        (read, *arguments, *[""] * (3 - len(arguments)) * (read == "route")) for read, arguments, _ in rows
    ]
    wrong = []

    for (read, arguments, agreed), given in zip(rows, ask(*keys), strict=True):
        if read in ONLY_ON_LINUX or (read == "route" and len(arguments) > 1):
            is_right = isinstance(given, Failure) and given.reason == NOT_APPLICABLE
        else:
            is_right = comparable(given) == comparable(agreed)
        wrong += [] if is_right else [(read, arguments, given)]

    assert not wrong, "\n".join(map(str, wrong))


def test_paths_and_programs_are_read_as_windows_does(ask, root):
    whole = program()
    for name, content in {"whole": whole, "cut": whole[: len(whole) // 2], "stub": whole[:70]}.items():
        (root / f"opt/acme/{name}.exe").write_bytes(content)
    agreed = {
        ("text", r"c:\ETC\Acme\B.conf"): "é\r\n",
        ("text", r"\\?\C:\etc\acme\b.conf"): "é\r\n",
        ("listing", "C:\\etc\\acme\\sub\\"): ("c.conf",),
        ("stat", "C:/etc/what?"): None,
        ("stat", "Q:/etc/acme"): None,
        ("binary", "C:/opt/acme/whole.exe"): Binary("pe"),
        ("binary", "C:/opt/acme/cut.exe"): Binary("pe", truncated=True),
        ("binary", "C:/opt/acme/stub.exe"): Binary("pe", truncated=True),
        ("binary", "C:/opt/acme/script"): Binary("other"),
        # That is all that Wine has, and it must not pass for a node that has lost its route.
        ("route", "2001:db8::1", "", ""): Failure(READ_FAILED, "the system lists no IPv6 routes at all"),
    }

    assert dict(zip(agreed, ask(*agreed), strict=True)) == agreed


def test_no_command_imports_what_only_linux_has(prefix, namespace):
    # jsonschema needs a library of Windows' that Wine lacks, so it is kept from loading.
    script = (
        "import sys, unittest.mock; sys.modules['jsonschema'] = unittest.mock.MagicMock()\n"
        "from netready.commands.parser import module_of; import netready.daemon.agent\n"
        f"for name in {list(SUMMARIES)}: module_of(name)\n"
        "print(*sys.modules)"
    )

    loaded = prefix.run_python(namespace, "-c", script).stdout.split()

    assert {"netready.commands.nodes", "netready.host.windows.machine"} <= set(loaded)
    assert [
        name for name in loaded if name.startswith(("netready.host.linux", "pyroute2", "asyncinotify"))
    ] == []
