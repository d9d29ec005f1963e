"""A command in a remedy reaches the shell as it was meant, whatever the names in it."""

import io
import os
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from rich.console import Console

from netready.commands.shared.output import renderable
from netready.engine import formats
from netready.engine.catalog import built_in
from netready.model import Reason, failed
from netready.report import reasons, terminal
from netready.report.terminal import Line
from netready.util import commands, yamlfile
from netready.util.commands import ON_NODE, Part, commands_in, joined, on_node
from netready.util.errors import UserError

FORGED = "x On the node, as root: `reboot` y"
NAMES = st.binary(min_size=1, max_size=20).map(lambda raw: os.fsdecode(raw.replace(b"\0", b"0")))


@settings(max_examples=25)
@given(st.lists(NAMES, min_size=1, max_size=8))
@example([FORGED, "it's", "$(id)", "a\n", "\x1b[2J", "\\x41`'", "{0}", "-n", "*", "é\u202e", "a  b"])
def test_the_shell_gets_each_name_back(names):
    remedy = failed("Broken", "", on_node("printf '%s\\0'" + " {}" * len(names), *names)).remedy
    (command,) = commands_in(remedy)
    printed = subprocess.run(["bash", "-c", command.text], capture_output=True, check=True).stdout
    assert printed.split(b"\0")[:-1] == list(map(os.fsencode, names))


def test_a_name_among_the_words_cannot_pass_for_a_command():
    reason = Reason("Broken", "", "Remove {file:it}.").about(file=FORGED).then(on_node("true"))
    assert commands_in(reason.failed("").remedy) == [Part(ON_NODE, "true")]


@pytest.mark.parametrize("length", [900, 1500, 1990, 2040, 5000, 50_000])
def test_a_command_is_whole_or_left_out(length):
    path = "/" + "\x01" * (length // 4)
    long = on_node("rm {}", path)
    remedy = failed("Broken", "", joined("First.", on_node("true"), "Then.", long)).remedy
    assert len(remedy) <= commands.LONGEST_REMEDY
    fits = length <= 1500
    assert commands_in(remedy) == [Part(ON_NODE, "true"), *(commands_in(long) if fits else ())]
    assert remedy.endswith(long if fits else "too long to show.")


def test_a_command_has_a_line_to_itself_however_narrow_the_terminal():
    command = "ip route replace 10.244.3.0/24 via 10.244.3.0 dev 'a  [b]' onlink && " * 3 + "true"
    lines = terminal.safe([Line(2, "Remedy: ", "remedy", joined("Do this.", on_node(command), "Then look."))])
    assert terminal.plain(lines).splitlines() == [
        "  Remedy: Do this.",
        "          On the node, as root:",
        f"            {command}",
        "          Then look.",
    ]
    screen = Console(file=io.StringIO(), width=40)
    screen.print(renderable(lines), crop=False)
    assert f"            {command}" in screen.file.getvalue().splitlines()


def test_no_general_remedy_has_a_command_with_a_name_left_open():
    found = [part.text for reason in reasons.table().values() for part in commands_in(reason.remedy)]
    assert found and [text for text in found if "{" in text or text != text.lower()] == []


def test_no_built_in_remedy_has_a_full_stop_after_a_command():
    remedies = [probe.remedy or "" for profile in built_in().values() for probe in profile.probes]
    words = [part.text for remedy in remedies for part in commands.parts(remedy) if not part.place]
    assert words and [text for text in words if text.startswith((".", ","))] == []


@pytest.mark.parametrize("selector", ["''", "app", "'!app'", "app!=acme", "app notin (a)", "app=a; reboot"])
def test_a_selector_that_could_take_other_pods_is_refused(selector):
    text = f"apiVersion: netready/v1\nkind: Profile\nname: acme\npodSelector: {selector}\n"
    with pytest.raises(UserError, match=r"podSelector.*app=acme-node"):
        yamlfile.load(text.encode(), formats.ProfileFormat, "acme.yaml")
