"""Defines the types that a profile and the config file are parsed into.

Both files hold probes, and probes/ defines the kinds of probe. The types in profiles/ may not import probes/,
so they have no key for any kind. Each subclass here adds those keys to its base.
"""

from typing import TYPE_CHECKING, Annotated, get_args

import msgspec
from msgspec import Meta

from netready.probes import registry
from netready.profiles import document, settings
from netready.util import yamlfile

# _WithKinds is ProbeSpec plus one key for each kind of probe. A type checker cannot follow a class that is
# made at run time, so it sees only ProbeSpec.
if TYPE_CHECKING:
    _WithKinds = document.ProbeSpec
else:
    _WithKinds = msgspec.defstruct(
        "_WithKinds",
        [kind.field for kind in registry.KINDS],
        bases=(document.ProbeSpec,),
    )


class ProbeFormat(_WithKinds, frozen=True):
    __doc__ = document.ProbeSpec.__doc__

    def __post_init__(self) -> None:
        kinds = registry.kinds_in(self)
        if len(kinds) != 1:
            written = {field.name: field.encode_name for field in msgspec.structs.fields(self)}
            keys = ", ".join(written[kind.key] for kind in kinds or registry.KINDS)
            raise ValueError(f"a probe has exactly one kind, {'not' if kinds else 'out of'} {keys}")
        super().__post_init__()
        document.check_facts(self, kinds[0].key, "when", "unless", per_peer=kinds[0].per_peer)


_Probes = Annotated[tuple[ProbeFormat, ...], Meta(max_length=document.MAX_PROBES)]


def _described_as_in(base: type, key: str) -> object:
    return get_args(base.__annotations__[key])[-1]


class ProfileFormat(document.Profile, frozen=True):
    __doc__ = document.Profile.__doc__

    probes: Annotated[_Probes, _described_as_in(document.Profile, "probes")] = ()


class NetworkSettingsFormat(settings.NetworkSettings, frozen=True):
    probes: Annotated[_Probes, _described_as_in(settings.NetworkSettings, "probes")] = ()


class SettingsFormat(settings.Settings, frozen=True):
    __doc__ = settings.Settings.__doc__

    networks: Annotated[
        tuple[NetworkSettingsFormat, ...],
        Meta(max_length=settings.MAX_NETWORKS),
        _described_as_in(settings.Settings, "networks"),
    ] = ()


def parse_settings(data: bytes, source: str) -> SettingsFormat:
    return yamlfile.load(data, SettingsFormat, source)


def load_settings(path: str | None) -> SettingsFormat:
    return parse_settings(yamlfile.read(path), path) if path else SettingsFormat()
