"""All that a vendor or an operator can write has a description, and the docs show it."""

import inspect
import re
from pathlib import Path

import msgspec
import pytest

from manual import chart, formats
from netready.commands.schema import KINDS, schema
from netready.probes.registry import BUILTINS

ROOT = Path(__file__).parents[3]
PAGE = ROOT / "docs/profile-reference.md"


@pytest.mark.parametrize("kind", KINDS)
def test_every_property_of_a_schema_is_described(kind):
    properties = {
        f"{name}.{key}": rules.get("description")
        for name, definition in schema(kind)["$defs"].items()
        for key, rules in definition["properties"].items()
    }
    assert len(properties) > 50
    assert [key for key, description in properties.items() if not description] == []
    assert [key for key, description in properties.items() if "](" in description] == []


def test_every_builtin_is_described():
    assert [name for name, run in BUILTINS.items() if not inspect.isfunction(run) or not run.__doc__] == []


def test_all_of_the_python_api_is_described():
    api = formats.api()
    members = {
        f"{name}.{member}": function
        for name, cls in api.items()
        if inspect.isclass(cls)
        for member, function in formats.members_of(cls).items()
    }
    assert {"Link", "Node", "testing.Reply", "Host.link"} <= {*api, *members}
    assert [name for name, thing in (api | members).items() if not thing.__doc__] == []
    # A vendor only calls a Probe.
    structs = [cls for name, cls in api.items() if hasattr(cls, "__struct_fields__") and name != "Probe"]
    fields = {
        f"{cls.__name__}.{one.name}": one.type for cls in structs for one in msgspec.structs.fields(cls)
    }
    # Only the agent sets these fields, so the manual leaves them out.
    hidden = ("subject", "peers", "check", "unconfirmed", "blocked_by", "overruled_at", "remedy_pieces")
    own = [f"Result.{name}" for name in hidden]
    assert [name for name, kind in fields.items() if "description=" not in repr(kind)] == own


def test_the_page_is_current_and_has_every_key_and_builtin():
    page = PAGE.read_text()
    assert page == formats.profile_page(), "run scripts/render-manifests"
    keys = {key for definition in schema("profile")["$defs"].values() for key in definition["properties"]}
    shown = {*re.findall(r"^\| `(?:\w+\.)*([\w-]+)` \|", page, re.M), *re.findall(r"^### (\w+)$", page, re.M)}
    assert {*keys, *BUILTINS} - shown == set()


def test_each_of_the_charts_values_is_described():
    described = {key for key, _, meaning in chart.values() if meaning}

    # A section's comment serves for its switch.
    assert [key for key, *_ in chart.values() if not {key, key.removesuffix(".enabled")} & described] == []
