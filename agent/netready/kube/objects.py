"""The fields that the agent relies on in the API server's answers.

A gateway or an aggregated server can answer 200 with anything. Each answer is therefore checked on arrival,
so that a malformed answer counts as a failed request, and does not crash the code that reads it later.
"""

from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from netready.kube.errors import ApiError
from netready.model import Json

S = TypeVar("S", bound=Struct)


class _Part(Struct, rename="camel", frozen=True):
    """The base of every struct here, as the API spells its fields in camel case."""


class _VersionedMetadata(_Part, frozen=True):
    name: str
    uid: str
    resource_version: str
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class Object(_Part, frozen=True):
    metadata: _VersionedMetadata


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


class _NamespacedMetadata(_VersionedMetadata, frozen=True, kw_only=True):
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


class _EndpointConditions(_Part, frozen=True):
    ready: bool = True


class _Endpoint(_Part, frozen=True):
    addresses: list[str]
    conditions: _EndpointConditions = _EndpointConditions()


class EndpointSlice(Object, frozen=True):
    ports: list[_Port] | None = None
    endpoints: list[_Endpoint] | None = None


class _ServiceSpec(_Part, frozen=True, rename={"cluster_ip": "clusterIP"}):
    cluster_ip: str
    ports: Annotated[list[_Port], Meta(min_length=1)]


class ServiceObject(_Part, frozen=True):
    spec: _ServiceSpec


class AttachmentObject(Object, frozen=True):
    spec: Json = field(default_factory=dict)


class _Version(_Part, frozen=True):
    resource_version: str


class _PageMetadata(_Version, frozen=True):
    remaining_item_count: int = 0
    continue_token: str | None = field(default=None, name="continue")


class Page(_Part, frozen=True):
    metadata: _PageMetadata
    items: list[Json] | None = None


class Bookmark(_Part, frozen=True):
    metadata: _Version


class WatchEvent(_Part, frozen=True):
    type: str
    object: Json


class Metadata(_Part, frozen=True):
    """The metadata that the agent uses from a watched object.

    resourceVersion is left out, so that two copies of an object are equal unless a field in use differs.
    """

    uid: str
    labels: dict[str, str] = field(default_factory=dict)
    deletion_timestamp: str | None = None


class WatchedObject(_Part, frozen=True):
    """The base of any type that an Informer keeps."""

    metadata: Metadata


class _ContainerState(_Part, frozen=True):
    reason: str = ""
    message: str = ""
    exit_code: int = 0


class _ContainerStates(_Part, frozen=True):
    waiting: _ContainerState | None = None
    running: _ContainerState | None = None
    terminated: _ContainerState | None = None


class _ContainerStatus(_Part, frozen=True):
    state: _ContainerStates = _ContainerStates()
    last_state: _ContainerStates = _ContainerStates()


class _PodAddress(_Part, frozen=True):
    ip: str


class _PodStatus(_Part, frozen=True, rename={"pod_ips": "podIPs", "containers": "containerStatuses"}):
    phase: str = ""
    reason: str = ""
    message: str = ""
    pod_ips: tuple[_PodAddress, ...] = ()
    containers: tuple[_ContainerStatus, ...] = ()


class _ContainerPort(_Part, frozen=True):
    container_port: int
    name: str = ""


class _Container(_Part, frozen=True):
    ports: tuple[_ContainerPort, ...] = ()


class _PodSpec(_Part, frozen=True):
    host_network: bool = False
    containers: tuple[_Container, ...] = ()


class Pod(WatchedObject, frozen=True):
    spec: _PodSpec = _PodSpec()
    status: _PodStatus = _PodStatus()

    @property
    def component(self) -> str:
        """The label app.kubernetes.io/component, or "" for a hostNetwork pod, which tests no pod network."""
        return "" if self.spec.host_network else self.metadata.labels.get("app.kubernetes.io/component", "")

    @property
    def leaving(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def addresses(self) -> list[str]:
        return [address.ip for address in self.status.pod_ips]

    def port(self, name: str) -> int:
        """Returns the container port of this name, or 0 if the pod declares none."""
        ports = (port for container in self.spec.containers for port in container.ports)
        return next((port.container_port for port in ports if port.name == name), 0)

    @property
    def is_running(self) -> bool:
        has_started = any(container.state.running for container in self.status.containers)
        return has_started and bool(self.addresses) and not self.leaving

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


def decoded(answer: Json, shape: type[S]) -> S:
    try:
        return msgspec.convert(answer, shape)
    except msgspec.ValidationError as error:
        problem = f"the API server's answer is no {shape.__name__}, so netready does not understand it"
        raise ApiError(0, f"{problem}: {error}") from error


def checked(answer: Json, shape: type[Struct]) -> Json:
    """Returns the answer with all its fields, once it is known to fit the shape."""
    decoded(answer, shape)
    return answer


def items(page: Json, shape: type[Struct]) -> list[Json]:
    return [checked(item, shape) for item in checked(page, Page).get("items") or ()]
