"""The fields that the agent relies on in the API server's answers.

A gateway or an aggregated server can answer 200 with anything. Checked on arrival, such an answer is
one more failed request, and not an exception in whatever reads it later.
"""

import msgspec
from msgspec import Struct, field

from netready.kube.errors import ApiError
from netready.model import Json


class _Part(Struct, rename="camel", frozen=True):
    pass


class _Metadata(_Part, frozen=True):
    name: str
    uid: str
    resource_version: str
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class Object(_Part, frozen=True):
    metadata: _Metadata


class _Taint(_Part, frozen=True):
    key: str


class _NodeSpec(_Part, frozen=True, rename={"pod_cidr": "podCIDR", "pod_cidrs": "podCIDRs"}):
    taints: list[_Taint] | None = None
    pod_cidr: str | None = None
    pod_cidrs: list[str] | None = None


class _Condition(_Part, frozen=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""


class _NodeAddress(_Part, frozen=True):
    address: str = ""


class _NodeInfo(_Part, frozen=True):
    container_runtime_version: str = ""


class _NodeStatus(_Part, frozen=True):
    conditions: list[_Condition] | None = None
    addresses: list[_NodeAddress] | None = None
    allocatable: Json | None = None
    node_info: _NodeInfo = _NodeInfo()


class NodeObject(Object, frozen=True):
    spec: _NodeSpec
    status: _NodeStatus = _NodeStatus()


class _LeaseSpec(_Part, frozen=True):
    holder_identity: str | None = None


class _NamespacedMetadata(_Metadata, frozen=True, kw_only=True):
    namespace: str


class LeaseObject(_Part, frozen=True):
    metadata: _NamespacedMetadata
    spec: _LeaseSpec = _LeaseSpec()


class _DaemonSetStatus(_Part, frozen=True):
    desired_number_scheduled: int = 0


class DaemonSet(_Part, frozen=True):
    status: _DaemonSetStatus = _DaemonSetStatus()


class _Ranges(_Part, frozen=True):
    cidrs: list[str]


class ServiceCIDR(_Part, frozen=True):
    spec: _Ranges


class _Port(_Part, frozen=True):
    port: int


class _Endpoint(_Part, frozen=True):
    addresses: list[str]


class EndpointSlice(Object, frozen=True):
    ports: list[_Port] | None = None
    endpoints: list[_Endpoint] | None = None


class AttachmentObject(Object, frozen=True):
    spec: Json = msgspec.field(default_factory=dict)


class _PageMetadata(_Part, frozen=True):
    resource_version: str
    remaining_item_count: int = 0


class Page(_Part, frozen=True):
    metadata: _PageMetadata
    items: list[Json] | None = None


class _Version(_Part, frozen=True):
    resource_version: str


class Bookmark(_Part, frozen=True):
    metadata: _Version


class WatchEvent(_Part, frozen=True):
    type: str
    object: Json


def checked(answer: Json, shape: type[Struct]) -> Json:
    try:
        msgspec.convert(answer, shape)
    except msgspec.ValidationError as error:
        raise ApiError(0, f"the API server's answer is no {shape.__name__}: {error}") from error
    return answer


def items(page: Json, shape: type[Struct]) -> list[Json]:
    return [checked(item, shape) for item in checked(page, Page).get("items") or ()]


# MERGED: The fields of Pods and Events that a trial goes by.


class _PodPart(Struct, rename="camel", frozen=True):
    pass


class Metadata(_PodPart, frozen=True):
    uid: str
    labels: dict[str, str] = field(default_factory=dict)
    deletion_timestamp: str | None = None


class WatchedObject(_PodPart, frozen=True):
    metadata: Metadata


class _State(_PodPart, frozen=True):
    reason: str = ""
    message: str = ""
    exit_code: int = 0


class _States(_PodPart, frozen=True):
    waiting: _State | None = None
    running: _State | None = None
    terminated: _State | None = None


class _Container(_PodPart, frozen=True):
    state: _States = _States()
    last_state: _States = _States()


class _PodAddress(_PodPart, frozen=True):
    ip: str


class _PodStatus(_PodPart, frozen=True, rename={"pod_ips": "podIPs", "init": "initContainerStatuses"}):
    phase: str = ""
    reason: str = ""
    message: str = ""
    pod_ips: tuple[_PodAddress, ...] = ()
    init: tuple[_Container, ...] = ()


class _Spec(_PodPart, frozen=True):
    host_network: bool = False


class Pod(WatchedObject, frozen=True):
    spec: _Spec = _Spec()
    status: _PodStatus = _PodStatus()

    @property
    def component(self) -> str:
        """Empty on the host's network, where a pod shows nothing of the pod network."""
        return "" if self.spec.host_network else self.metadata.labels.get("app.kubernetes.io/component", "")

    @property
    def leaving(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def addresses(self) -> list[str]:
        return [one.ip for one in self.status.pod_ips]

    @property
    def awaits_network(self) -> bool:
        return self.status.phase == "Pending" and not (
            self.addresses or self.leaving or self.spec.host_network
        )


class Event(WatchedObject, frozen=True):
    reason: str = ""
    message: str = ""
    count: int = 1
    last_timestamp: str | None = None
