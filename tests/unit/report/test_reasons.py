"""Every reason that the agent can give is declared once. tests/chart checks the page made from them."""

import re
from collections import defaultdict
from pathlib import Path

import netready
from netready import model, names
from netready.model import Reason
from netready.probes.registry import REASONS
from netready.report import reasons

PACKAGE = Path(netready.__file__).parent
SOURCE = "".join(path.read_text() for path in PACKAGE.rglob("*.py"))
PROFILES = "".join(path.read_text() for path in PACKAGE.glob("profiles/builtin/*.yaml"))
_CODE = r'"([A-Z][a-z0-9]+(?:[A-Z]+[a-z0-9]*)+|[A-Z]{2,}[a-z0-9]\w+)"'
_NOT_REASONS = {
    "AbsentProbe",
    "DaemonSet",
    "IPv4",
    "IPv6",
    "LiveSource",
    "SchemaVersion",
    "I4xQ16xQ",
    "II8xI",
    "VXLANTunnelAddr",
}
_IPAMD_KEYS = {"AssignedIPs", "AssignedTime", "AvailableIPv4Cidrs", "ENIs", "IPAddresses", "TotalIPs"}


def test_every_reason_in_the_probes_and_profiles_is_explained():
    parts = ("probes", "cni", "host", "vendor")
    sources = [path for part in parts for path in (PACKAGE / part).rglob("*.py")]
    given = {code for path in sources for code in re.findall(_CODE, path.read_text())}
    given |= set(re.findall(r'(?:unknown|failed|warned)\(\s*"([A-Z]\w+)"', SOURCE))
    given |= set(re.findall(r"reason: (\w+)", PROFILES))
    assert given - _NOT_REASONS - _IPAMD_KEYS - set(reasons.table()) == set()


def test_no_reason_is_explained_that_nothing_gives():
    # A code that several layers compare is a constant of the model's.
    declared = {
        code or getattr(model, constant, None) or getattr(names, constant): (name, constant)
        for name, code, constant in re.findall(
            r'(\w+) = Reason\(\s*(?:"(\w+)"|(?:names\.)?([A-Z_]+),)', SOURCE
        )
    }
    assert set(declared) == set(reasons.table())
    for code, (name, constant) in declared.items():
        words = "|".join(filter(None, (name, code, constant)))
        # A declaration has the name and the code. A constant is also defined, imported and passed to it.
        assert len(re.findall(rf"\b({words})\b", SOURCE + PROFILES)) > (5 if constant else 2), code


def test_no_code_has_two_meanings():
    by_code = defaultdict(set)
    for reason in REASONS:
        by_code[reason.code].add(reason)
    assert [code for code, found in by_code.items() if len(found) > 1] == []


def test_every_reason_has_a_remedy_with_no_blank_left():
    assert [one.code for one in reasons.table().values() if not one.remedy or "{" in one.remedy] == []


def test_a_blank_takes_the_nodes_own_name_as_plain_text():
    reason = Reason("LinkDown", "It is down.", "Set {link:the link} up.")
    assert reason.failed("down").remedy == "Set the link up."
    assert reason.about(link=r"{a:b}\1").failed("down").remedy == r"Set '{a:b}\1' up."
