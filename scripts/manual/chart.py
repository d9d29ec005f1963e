"""The chart's values, presets, permissions and alerts."""

import json
import re
import subprocess
from functools import cache
from pathlib import Path

import yaml

from manual.markdown import codes, comment_at, page, table

CHART = Path(__file__).parents[2] / "daemonset/chart"


def values_page():
    rows = [
        (f"`{key}`", default, re.sub(r"docs/([\w-]+\.md(#[\w-]+)?)", r"[\1](\1)", meaning))
        for key, default, meaning in values()
    ]
    return page(
        "the comments in daemonset/chart",
        "# Chart values",
        table(("Value", "Default", "Meaning"), rows),
        "## Presets",
        *_presets(),
    )


def values():
    """Returns each value's key, default and comment. A section is listed only if it has a comment."""
    text = (CHART / "values.yaml").read_text()

    def walk(node, defaults, prefix):
        for key, inner in node.value:
            name, default = prefix + key.value, defaults[key.value]
            meaning = comment_at(text.splitlines(), key.start_mark.line)
            if not (isinstance(default, dict) and default) or key.value == "resources":
                yield name, f"`{json.dumps(default)}`", meaning
                continue
            if meaning:
                yield name, "", meaning
            yield from walk(inner, default, f"{name}.")

    return list(walk(yaml.compose(text), yaml.safe_load(text), ""))


def _presets():
    text = (CHART / "platforms.yaml").read_text()
    platforms, lines = yaml.safe_load(text), text.splitlines()
    rows = [
        (
            f"`{name}`",
            codes(
                [*preset["paths"], *(platforms["daemons"][daemon] for daemon in preset.get("daemons", ()))]
            ),
            codes(preset["runtimeConfig"]),
            comment_at(lines, lines.index(f"  {name}:")),
        )
        for name, preset in platforms["presets"].items()
    ]
    yield f"Every preset also mounts {codes(platforms['common'])}."
    yield table(("`preset`", "Mounts", "The runtime's config", "Notes"), rows)


@cache
def _rendered():
    flags = ["--namespace=netready", "--no-hooks", "--set=metrics.enabled=true,metrics.rules.enabled=true"]
    text = subprocess.check_output(["helm", "template", "netready", CHART, *flags], text=True)
    return list(filter(None, yaml.safe_load_all(text)))


def permissions():
    rows = [
        (
            role["metadata"]["labels"]["app.kubernetes.io/component"].capitalize(),
            f"`{role['metadata']['namespace']}`" if role["kind"] == "Role" else "All",
            codes(rule["resources"]) + "".join(f" named `{name}`" for name in rule.get("resourceNames", ())),
            ", ".join(rule["verbs"]),
        )
        for role in _rendered()
        if role["kind"] in ("ClusterRole", "Role")
        for rule in role["rules"]
    ]
    return table(("Account", "Namespace", "Resource", "Verbs"), sorted(rows, key=lambda row: row[0]))


def alerts():
    (rules,) = (manifest for manifest in _rendered() if manifest["kind"] == "PrometheusRule")
    rows = [
        (
            f"[{rule['alert']}](#{rule['alert'].lower()})",
            rule["labels"]["severity"],
            f"`{rule['expr']}`",
            rule["for"],
        )
        for group in rules["spec"]["groups"]
        for rule in group["rules"]
    ]
    return table(("Alert", "Severity", "Fires when", "For"), rows)
