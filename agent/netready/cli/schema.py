"""netready schema"""

import json
from argparse import Namespace

import msgspec

from netready.cases.document import Cases
from netready.engine.formats import Profile, Settings
from netready.model import Json
from netready.util.duration import DURATION_PATTERN

KINDS: dict[str, type] = {"config": Settings, "profile": Profile, "case": Cases}


def schema(kind: str) -> Json:
    duration = {"anyOf": [{"type": "string", "pattern": DURATION_PATTERN}, {"const": 0}]}
    generated = msgspec.json.schema(KINDS[kind], schema_hook=lambda _: dict(duration))
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"netready {kind}",
        **generated,
    }


def main(arguments: Namespace) -> int:
    print(json.dumps(schema(arguments.kind), indent=1))
    return 0
