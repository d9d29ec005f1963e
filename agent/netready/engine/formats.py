"""The complete formats of a profile and of the config file.

Both hold probes, and probes/ defines the kinds of probe. It lies above profiles/ and config/, so their
types have no key for any kind. The subclasses here add those keys, and are what files are parsed into.
"""

from typing import TYPE_CHECKING, Annotated, get_args

import msgspec
from msgspec import Meta

from netready.probes import registry
from netready.profiles import document, settings
from netready.util import yamlfile

if TYPE_CHECKING:
    _WithKinds = document.Probe
else:
    _WithKinds = msgspec.defstruct(
        "_WithKinds",
        [kind.field for kind in registry.KINDS],
        bases=(document.Probe,),
    )


class Probe(_WithKinds, frozen=True):
    __doc__ = document.Probe.__doc__

    def __post_init__(self) -> None:
        kinds = registry.kinds_in(self)
        if len(kinds) != 1:
            written = {field.name: field.encode_name for field in msgspec.structs.fields(self)}
            keys = ", ".join(written[kind.key] for kind in kinds or registry.KINDS)
            raise ValueError(f"a probe has exactly one kind, {'not' if kinds else 'out of'} {keys}")
        super().__post_init__()
        document.check_facts(self, kinds[0].key, "when", "unless", per_peer=kinds[0].per_peer)


_Probes = Annotated[tuple[Probe, ...], Meta(max_length=document.MAX_PROBES)]


def _described_as_in(base: type, key: str) -> object:
    return get_args(base.__annotations__[key])[-1]


class Profile(document.Profile, frozen=True):
    __doc__ = document.Profile.__doc__

    probes: Annotated[_Probes, _described_as_in(document.Profile, "probes")] = ()


class NetworkSettings(settings.NetworkSettings, frozen=True):
    probes: Annotated[_Probes, _described_as_in(settings.NetworkSettings, "probes")] = ()


class Settings(settings.Settings, frozen=True):
    __doc__ = settings.Settings.__doc__

    networks: Annotated[
        tuple[NetworkSettings, ...],
        Meta(max_length=settings.MAX_NETWORKS),
        _described_as_in(settings.Settings, "networks"),
    ] = ()


def parse_settings(data: bytes, source: str) -> Settings:
    return yamlfile.load(data, Settings, source)


def load_settings(path: str | None) -> Settings:
    return parse_settings(yamlfile.read(path), path) if path else Settings()
