"""The built-in profiles, from their files."""

import json
from pathlib import Path

import yaml

import netready
from manual.markdown import codes, comment_at, page, table
from netready.probes.registry import KINDS

_BUILT_IN = Path(netready.__file__).with_name("profiles") / "builtin"
_HEAD = """\
A profile is the list of probes for one CNI. Every profile that matches the node's CNI config applies, and
`netready profiles` says which do, and why. A CNI without a profile still gets the profile `node`, the canary
and trials. The settings `probes.warnOnly` and `probes.disable` take the probe names below.

A probe that is marked *once seen* fails only on a node where it has passed before, since a healthy node can
lack what it checks. One that is marked *in some set-ups* runs only in certain modes of the CNI. "Not seen"
lists what a profile's probes cannot check, so that only the canary or a trial can find a fault there.
[Profile reference](profile-reference.md#profile) explains keys such as `match` and `disable`."""


def profiles_page():
    # The profile `node` applies to every node, so it is listed first.
    files = sorted(_BUILT_IN.glob("*.yaml"), key=lambda file: (file.stem != "node", file.stem))
    parts = ["# Built-in profiles", _HEAD, " · ".join(f"[{file.stem}](#{file.stem})" for file in files)]
    for file in files:
        parts += _section(file.read_text())
    return page("agent/netready/profiles/builtin", *parts)


def _section(text):
    profile, lines = yaml.safe_load(text), text.splitlines()
    yield f"## {profile['name']}"
    yield comment_at(lines, lines.index("apiVersion: netready/v1"))
    keys = [key for key in ("match", "unless", "extends", "include", "disable", "warnOnly") if key in profile]
    yield "\n".join(f"- {key}: `{json.dumps(profile[key])}`" for key in keys)
    if probes := profile.get("probes"):
        yield table(
            ("Probe", "Condition", "Check", "Notes"), [_row(profile["name"], probe) for probe in probes]
        )


def _row(owner, probe):
    keys = {kind.key.replace("_", "") for kind in KINDS}
    kind = next(key for key in probe if key.lower() in keys)
    values = probe[kind] if isinstance(probe[kind], dict) else {}
    subject = [values[key] for key in ("name", "url", "path", "port", "kubeconfig", "to") if key in values]
    check = (
        f"[{probe[kind]}](profile-reference.md#builtins)"
        if kind == "builtin"
        else f"[{kind}](profile-reference.md#{kind.lower()}) {codes(subject)}"
    )
    notes = {
        "only warns": probe.get("severity") == "warn",
        "once seen": "ifNeverSeen" in values or values.get("optional"),
        "in some set-ups": "when" in probe or "unless" in probe,
    }
    noted = ", ".join(note for note, holds in notes.items() if holds)
    return f"`{owner}/{probe['name']}`", probe["condition"], check, noted
