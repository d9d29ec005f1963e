"""Has the AWS VPC CNI's pool stayed full for longer than ipamd takes to grow it?"""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, field

from netready.model import Result, passed, skipped, untested
from netready.probes.cni.ipam import ADDRESSES_EXHAUSTED
from netready.probes.context import Context
from netready.probes.kind import Kind
from netready.profiles.values import Section
from netready.util.timetext import Duration, span, timestamp

_ENIS = "http://127.0.0.1:61679/v1/enis"


class IpamdPoolProbe(Section, frozen=True):
    """ipamd has a free address, or gave out its last one less than `growsWithin` ago."""

    grows_within: Annotated[Duration, Meta(description="How long the pool of the AWS VPC CNI may stay full.")]


# These classes decode the needed parts of ipamd's ENIInfos (aws/amazon-vpc-cni-k8s:
# pkg/ipamd/datastore/data_store.go).
class _PoolAddress(Struct):
    assigned_at: datetime = field(name="AssignedTime")


class _Cidr(Struct):
    addresses: dict[str, _PoolAddress] | None = field(name="IPAddresses", default=None)


class _Eni(Struct):
    cidrs: dict[str, _Cidr] | None = field(name="AvailableIPv4Cidrs", default=None)


class _Pool(Struct):
    total: int = field(name="TotalIPs")
    assigned: int = field(name="AssignedIPs")
    enis: dict[str, _Eni] = field(name="ENIs", default_factory=dict)

    def last_assignment(self) -> float:
        """Returns when ipamd last gave out an address, or 0 if its answer does not say."""
        cidrs = (cidr for eni in self.enis.values() for cidr in (eni.cidrs or {}).values())
        times = (
            address.assigned_at.timestamp() for cidr in cidrs for address in (cidr.addresses or {}).values()
        )
        return max([0.0, *times])


class _ByCard(Struct):
    """Newer versions of ipamd give a pool for each network card. Ordinary pods use the first card."""

    first: _Pool = field(name="0")


def _parse(body: str) -> _Pool | None:
    try:
        try:
            return msgspec.json.decode(body, type=_ByCard).first
        except msgspec.ValidationError:
            return msgspec.json.decode(body, type=_Pool)
    except (msgspec.DecodeError, RecursionError):
        return None


def pool(context: Context, probe: IpamdPoolProbe) -> Result:
    found = _parse(context.host.http(_ENIS, "", {}, False, context.timeout, context.pace).body)
    if found is None:
        return skipped(f"{_ENIS} does not describe a pool")
    if found.assigned < found.total:
        return passed("ipamd has a free address")
    # How long the pool has been full is taken from ipamd's last assignment, so that a restart of netready
    # does not reset it.
    full_since = found.last_assignment()
    if not full_since or not context.host.reached(full_since + probe.grows_within):
        return untested(passed("ipamd's pool is full, and may still grow"))
    return ADDRESSES_EXHAUSTED.failed(
        f"ipamd's pool is full, and has not grown within {span(probe.grows_within)}",
        subject=[],
        addresses=found.total,
        fullSince=timestamp(full_since),
    )


KINDS = [Kind("ipamd_pool", IpamdPoolProbe, pool, slow=True)]
