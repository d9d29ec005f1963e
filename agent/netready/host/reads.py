"""Every read of the host, with the type of its answer and what may be done with it.

Probes make a read through the method of the same name in view.py. On a real node, the method of the same
name in live.py answers it.
"""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar, get_args

from netready.host.config_maps import LabelledProfiles
from netready.host.facts import (
    Address,
    Binary,
    BirdStatus,
    CiliumStatus,
    CniConfig,
    Exit,
    FileInfo,
    Link,
    Neighbour,
    Reply,
    Route,
    Rule,
    Storage,
    TcpPort,
)
from netready.host.memory import Memory
from netready.model import Attachment, Cluster, Declaration, Node, Result, Verdict
from netready.proof.reports import CanaryView, TrialView

T = TypeVar("T")
# The name of a read, then its arguments. Snapshots store reads by key.
Key = tuple[Any, ...]


@dataclass(eq=False)
class Read(Generic[T]):
    name: str
    # Whether another part of the agent puts the answer in the cache, instead of it being read.
    given: bool = False
    # Whether a vendor's Python probe may make it.
    public: bool = False
    # False if it may hold a secret. A snapshot then stores the probe's result, or the parsed profile.
    in_snapshot: bool = True
    # It runs a command or asks a daemon, so one bad answer may be chance. It is repeated before a taint.
    rerun: bool = False
    # Whether it asks a file system, which may never answer.
    may_hang: bool = False

    def key(self, *arguments: object) -> Key:
        return (self.name, *arguments)

    @property
    def answer_type(self) -> Any:
        return get_args(vars(self)["__orig_class__"])[0]


NODE = Read[Node | None]("node", given=True, public=True)
PEERS = Read[tuple[Node, ...] | None]("peers", given=True, public=True)
CNI_CONFIG = Read[CniConfig | None]("cni_config", given=True, public=True, in_snapshot=False)
# What a snapshot has masked or left out: config.KEY, labels.KEY and annotations.KEY, in lower case.
WITHHELD = Read[frozenset[str]]("withheld", given=True, in_snapshot=False)
SAW_ALL_PEERS = Read[bool]("saw_all_peers", given=True)
CLUSTER = Read[Cluster]("cluster", given=True)
CONFINED = Read[bool]("confined", given=True)
PUBLISHED = Read[Verdict | None]("published", given=True)
MEMORY = Read[Memory]("memory", given=True)
LABELLED_PROFILES = Read[LabelledProfiles]("labelled_profiles", given=True, in_snapshot=False)
HAS_CANARY = Read[bool]("has_canary", given=True)
CANARY = Read[CanaryView]("canary", given=True)
HAS_TRIALS = Read[bool]("has_trials", given=True)
TRIAL = Read[TrialView]("trial", given=True)
# What only the running agent can know. `check` and `snapshot` ask it for these.
FROM_PODS: tuple[Read[Any], ...] = (HAS_CANARY, CANARY, HAS_TRIALS, TRIAL)

# From the kernel.
LINK = Read[Link | None]("link", public=True)
LINK_NAMES = Read[tuple[str, ...]]("link_names", public=True)
ADDRESSES = Read[tuple[Address, ...]]("addresses", public=True)
HOLDERS = Read[tuple[Address, ...]]("holders", public=True)
ROUTE = Read[Route]("route", public=True)
RULES = Read[tuple[Rule, ...]]("rules", public=True)
NEIGHBOUR = Read[Neighbour | None]("neighbour", public=True)
FDB = Read[str | None]("fdb", public=True)
SYSCTL = Read[str | None]("sysctl", public=True)
BRIDGE_UPLINKS = Read[tuple[str, ...]]("bridge_uplinks")
VIRTUAL_FUNCTIONS = Read[dict[str, int]]("virtual_functions", may_hang=True)
PORT_COUNT = Read[int]("port_count")
ROUTES_OUT = Read[tuple[Route, ...]]("routes_out")
POD_ADDRESS = Read[str]("pod_address")
NEIGHBOUR_ENTRIES = Read[int | None]("neighbour_entries")
UNANSWERED = Read[bool]("unanswered")
REACHED = Read[bool]("reached")
SERVER_REACHED = Read[bool]("server_reached")

# From files.
STAT = Read[FileInfo | None]("stat", public=True, may_hang=True)
TEXT = Read[str | None]("text", public=True, may_hang=True)
LISTING = Read[tuple[str, ...] | None]("listing", public=True, may_hang=True)
EMPTY_FILES = Read[tuple[str, ...]]("empty_files", may_hang=True)
CONTAINS = Read[bool]("contains", may_hang=True)
BINARY = Read[Binary | None]("binary", may_hang=True)
TOKEN_EXPIRY = Read[float | None]("token_expiry", may_hang=True)
TOML = Read[dict[str, Any] | None]("toml", may_hang=True)
TOML_REMAINS = Read[dict[str, Any] | None]("toml_remains", may_hang=True)
STORAGE = Read[Storage]("storage", may_hang=True)
OWN_LISTING = Read[tuple[str, ...] | None]("own_listing", in_snapshot=False, may_hang=True)
OWN_TEXT = Read[str | None]("own_text", in_snapshot=False, may_hang=True)

# Slow, and so made in the background.
CONNECT = Read[Reply]("connect", in_snapshot=False, rerun=True)
LISTENING = Read[Reply]("listening", in_snapshot=False, rerun=True)
HTTP = Read[Reply]("http", in_snapshot=False, rerun=True)
GRPC_HEALTH = Read[Reply]("grpc_health", in_snapshot=False, rerun=True)
EXECUTE = Read[Exit]("execute", in_snapshot=False, rerun=True)
CALL_PLUGIN = Read[Exit]("call_plugin", rerun=True)
BIRD_STATUS = Read[BirdStatus]("bird_status", rerun=True)
TCP_PORT = Read[TcpPort]("tcp_port", rerun=True)
CILIUM_STATUS = Read[CiliumStatus]("cilium_status", rerun=True)
POLL = Read[bool]("poll")

# Slow, and answered by a higher layer through LiveSource.delegated.
REREAD_PEERS = Read[Reply]("reread_peers")
FURTHER_PEERS = Read[tuple[Node, ...] | None]("further_peers", in_snapshot=False)
ATTACHMENT = Read[Attachment]("attachment")
PYTHON_PLUGIN = Read[tuple[Declaration, ...]]("python_plugin")
PYTHON_PROBE = Read[Result]("python_probe", in_snapshot=False, rerun=True)

BY_NAME: dict[str, Read[Any]] = {
    read.name: read for read in list(globals().values()) if isinstance(read, Read)
}


def of(key: Key) -> Read[Any]:
    return BY_NAME[key[0]]
