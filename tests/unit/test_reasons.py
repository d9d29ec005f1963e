"""Every reason that the agent can give is explained, by `netready explain` and in the docs alike."""

import re
from pathlib import Path

import netready
from netready import reasons

PACKAGE = Path(netready.__file__).parent
PAGE = Path(__file__).parents[2] / "docs/conditions.md"
EXPLAINED = {reason for section in reasons.table().values() for reason in section}
_CODE = r'"([A-Z][a-z0-9]+(?:[A-Z]+[a-z0-9]*)+|[A-Z]{2,}[a-z0-9]\w+)"'
_NOT_REASONS = {"IPv4", "IPv6", "LiveSource", "I4xQ16xQ", "II8xI"}


def test_every_reason_in_the_probes_and_profiles_is_explained():
    sources = [path for part in ("probes", "cni", "host") for path in (PACKAGE / part).rglob("*.py")]
    given = {code for path in sources for code in re.findall(_CODE, path.read_text())}
    given |= {
        code
        for path in PACKAGE.glob("profiles/*.yaml")
        for code in re.findall(r"reason: (\w+)", path.read_text())
    }
    assert given - _NOT_REASONS - EXPLAINED == set()


def test_no_reason_is_explained_that_nothing_gives():
    text = "".join(path.read_text() for path in (*PACKAGE.rglob("*.py"), *PACKAGE.glob("profiles/*.yaml")))
    assert {reason for reason in EXPLAINED if reason not in text} == set()


def test_the_docs_have_the_same_table():
    rows = [
        f"| `{name}` | {meaning} | {cure} |"
        for part in reasons.table().values()
        for name, (meaning, cure) in part.items()
    ]
    documented = PAGE.read_text().partition("\n## Reasons\n")[2]
    assert [line for line in documented.splitlines() if line.startswith("| `")] == rows
