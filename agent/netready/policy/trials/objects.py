"""The fields of Pods and Events that a trial goes by."""

from msgspec import Struct, field


class _Part(Struct, rename="camel", frozen=True):
    pass


class Metadata(_Part, frozen=True):
    uid: str
    labels: dict[str, str] = field(default_factory=dict)
    deletion_timestamp: str | None = None


class Object(_Part, frozen=True):
    metadata: Metadata


class _State(_Part, frozen=True):
    reason: str = ""
    message: str = ""
    exit_code: int = 0


class _States(_Part, frozen=True):
    waiting: _State | None = None
    running: _State | None = None
    terminated: _State | None = None


class _Container(_Part, frozen=True):
    state: _States = _States()
    last_state: _States = _States()


class _Address(_Part, frozen=True):
    ip: str


class _Status(_Part, frozen=True, rename={"pod_ips": "podIPs", "init": "initContainerStatuses"}):
    phase: str = ""
    reason: str = ""
    message: str = ""
    pod_ips: tuple[_Address, ...] = ()
    init: tuple[_Container, ...] = ()


class _Spec(_Part, frozen=True):
    host_network: bool = False


class Pod(Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()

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


class Event(Object, frozen=True):
    reason: str = ""
    message: str = ""
    count: int = 1
    last_timestamp: str | None = None
