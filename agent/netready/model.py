"""Frozen values that the layers share."""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import force_setattr, replace

from netready.names import Condition
from netready.util.commands import joined, parts, quoted, shortened
from netready.util.secrets import Secrets, strike
from netready.util.text import printable

Json = dict[str, Any]
Family = Literal[4, 6]
Status = Literal["True", "False", "Unknown"]

REASON_PATTERN = r"^[A-Z][A-Za-z0-9]{0,127}$"
DOCS_PATTERN = r"^https?://[!-~]{1,248}$"
LONGEST_FAIL_AFTER = 3600
# A CNI gets this many seconds to route a node that has become Ready.
TIME_TO_BE_ROUTED = 120.0
ZONE_LABEL = "topology.kubernetes.io/zone"
WINDOWS_LABELS = {"kubernetes.io/os": "windows"}
# An agent remembers a pod that got no network for this many seconds at most.
FAILED_ADD_MEMORY = 600.0
PENDING = "Pending"
PREREQUISITE_FAILED = "PrerequisiteFailed"
# A probe that applies but has no evidence just now is skipped with this reason. Such a skip does not count as
# a recovery.
NO_EVIDENCE = "NoEvidence"
# A probe is unknown with the reason NoPodYet until a real pod has started, which keeps the start-up taint on.
NO_POD_YET = "NoPodYet"
# PodAddFailing is the only warning that adds the soft taint. Any other cause of that taint is a failure.
POD_ADD_FAILING = "PodAddFailing"
POD_SANDBOX_FAILING, NEW_POD_CUT_OFF = "PodSandboxFailing", "NewPodCutOff"
NEW_SERVICE_UNREACHABLE = "NewServiceUnreachable"
# A failure with one of these reasons was measured on the canary, so running pods are affected, and not only
# new ones.
OF_RUNNING_PODS = ("NoPath", "LargePacketsLost", "PacketLoss", "PodUnreachableFromNode")
# A probe's failure becomes a warning once a trial pod has got an address ("sandbox"), has also passed traffic
# ("pod"), or has also reached the peers that the failure names ("peers"). No trial overrules "nothing".
OverruledBy = Literal["nothing", "sandbox", "pod", "peers"]
_REASON = re.compile(REASON_PATTERN)
_BLANK = re.compile(r"\{(\w+):([^}]*)\}")


class Grade(StrEnum):
    """A probe's verdict. Only `FAIL` can taint a node."""

    PASS = "pass"
    WARN = "warn"
    FAIL = "fail"
    UNKNOWN = "unknown"
    SKIPPED = "skipped"


class PodAdvice(Struct, frozen=True):
    """Words of a remedy that ask for something to be done to the CNI's pod.

    Only the engine knows which pod that is, so the engine adds the command after these words.
    """

    action: Literal["restart", "log"]
    words: str
    # k3s runs flannel inside its own process, so there the words name a service and not a pod.
    words_for_k3s: str

    def __str__(self) -> str:
        return self.words

    @property
    def names_the_pod(self) -> bool:
        """Whether the words speak of the CNI's own pod, and not of another, such as a service mesh's."""
        return self.words != self.words_for_k3s


# A remedy is put together from words, commands as util/commands.py writes them, and advice about the pod.
RemedyPiece = str | PodAdvice
CNI_POD, K3S_SERVICE = "the CNI's pod on this node", "the k3s or k3s-agent service on this node"


def restart_pod(words: str) -> PodAdvice:
    """Returns advice that the engine will follow with the command that restarts the CNI's pod.

    In `words`, {pod} stands for that pod.
    """
    return PodAdvice("restart", words.replace("{pod}", CNI_POD), words.replace("{pod}", K3S_SERVICE))


def read_pod_log(words: str) -> PodAdvice:
    """Like restart_pod(), but the command that follows shows the log of the CNI's pod."""
    return replace(restart_pod(words), action="log")


class ConfigInUse(Struct, frozen=True):
    """Which config an agent runs, as the annotation netready/config and /status give it."""

    # The digest is the start of the config file's SHA-256. It is "defaults" with no file, and "invalid" until
    # a file loads.
    digest: str
    pools: tuple[str, ...] = ()
    taints: bool = True


class PeerSample(Struct, frozen=True, omit_defaults=True):
    """The names of the peers that a result is about."""

    # `judged` names the peers that the probe could judge, and `lost` those among them that it cannot reach.
    judged: tuple[str, ...] = ()
    lost: tuple[str, ...] = ()


class Result(Struct, frozen=True):
    """What one probe found. Make one with passed(), warned(), failed(), unknown() or skipped()."""

    grade: Annotated[Grade, Meta(description="The verdict.")]
    reason: Annotated[str, Meta(description="A CamelCase code, such as `DaemonDown`.")]
    message: Annotated[
        str, Meta(description="What was found, in a sentence. Keep changing figures out of it.")
    ]
    remedy: Annotated[str, Meta(description="What to do about it.")] = ""
    evidence: Annotated[
        Json,
        Meta(
            description="The values behind it, which must fit in 4 KiB of JSON. Anyone who may read Nodes "
            "can see them, less any [secret](security.md#secrets)."
        ),
    ] = field(default_factory=dict)
    vouches: Annotated[
        bool,
        Meta(
            description="False for a pass or a warning that tested nothing. It cannot make its condition "
            "True."
        ),
    ] = True
    # The remaining fields of a Result are internal to the agent. They have no description, which keeps them
    # out of the manual. The subject names every link, path, address or peer that a failure is about, even if
    # the message shortens the list, so that two failures of one probe can be told apart.
    subject: tuple[str, ...] | None = None
    peers: PeerSample = PeerSample()
    # A result that rests on a pod's test traffic names its check, such as "out" or "dns". A trial pod makes
    # the same check, and so confirms or overrules a failure.
    check: str = ""
    # A failure is unconfirmed until a trial pod has failed too and the controller has blamed the node. Until
    # then it adds only the soft taint.
    unconfirmed: bool = False
    # If the probe did not run because a probe that it requires had not passed, `blocked_by` names that probe.
    blocked_by: str = ""
    # If a working trial pod has turned the probe's failure into a warning, `overruled_at` has the trial's
    # time.
    overruled_at: str = ""
    # The remedy is also kept in pieces, so that the engine can insert the commands that restart the CNI's pod
    # or show its log. The engine then empties `remedy_pieces`.
    remedy_pieces: tuple[RemedyPiece, ...] = ()

    def __post_init__(self) -> None:
        if not _REASON.fullmatch(self.reason):
            raise ValueError(f"a reason is a CamelCase code such as DaemonDown, not {self.reason!r}")
        force_setattr(self, "message", printable(self.message))
        force_setattr(self, "remedy", shortened(self.remedy))

    @property
    def digest(self) -> str:
        """A checksum that stays the same for as long as a probe reports the same problem."""
        # A finding is its reason and its subject, however the message is worded. A vendor's probe, or one
        # that quotes a script or a daemon, has no subject, so only its message tells its failures apart.
        return _checksum(self.reason, self.message if self.subject is None else "\0".join(self.subject))


def has_digest(result: Result, stored: str) -> bool:
    """Whether a digest that is stored on the Node identifies this result's finding.

    Earlier releases stored a checksum of the message. It matches too, so that a failure that a trial has
    overruled stays overruled after an upgrade.
    """
    return stored in (result.digest, _checksum(result.reason, result.message))


def _checksum(reason: str, text: str) -> str:
    return f"{zlib.crc32(f'{reason} {text}'.encode(errors='replace')):08x}"


def passed(message: str, **evidence: object) -> Result:
    """A new pod would be fine, as far as this probe can tell."""
    return Result(Grade.PASS, "Passed", message, "", evidence)


def warned(reason: str, message: str, remedy: str = "", **evidence: object) -> Result:
    """A risk. It shows in the status and on the Node, and never taints."""
    return Result(Grade.WARN, reason, message, remedy, evidence)


def failed(reason: str, message: str, remedy: str = "", **evidence: object) -> Result:
    """A new pod would not get a working network, and creating one would not repair that."""
    return Result(Grade.FAIL, reason, message, remedy, evidence)


def unknown(reason: str, message: str, remedy: str = "", **evidence: object) -> Result:
    """The probe should be able to tell, and could not. This neither adds nor lifts a taint."""
    return Result(Grade.UNKNOWN, reason, message, remedy, evidence)


def skipped(message: str, reason: str = "NotApplicable") -> Result:
    """The probe does not apply here, or cannot see what it needs."""
    return Result(Grade.SKIPPED, reason, message)


def untested(result: Result) -> Result:
    """Marks the result of a probe that found no fault only because it had nothing to try."""
    return replace(result, vouches=False)


def with_peers(result: Result, *, judged: Iterable[str] = (), lost: Iterable[str] = ()) -> Result:
    """Returns the result with the peers that it is about. A trial pod must reach them to overrule it."""
    return replace(result, peers=PeerSample(tuple(judged), tuple(lost)))


def with_remedy(result: Result, remedy: str) -> Result:
    """Replaces the whole remedy, with any advice about the CNI's pod that it held."""
    return replace(result, remedy=remedy, remedy_pieces=())


def without_secrets(result: Result, known: Secrets) -> Result:
    """Strikes the known secrets from a result. A result without any is returned as the same object."""
    message, evidence = known.strike(result.message), known.evidence(result.evidence)
    subject = result.subject and tuple(map(known.strike, result.subject))
    before = list(parts(result.remedy))
    after = [part._replace(text=known.strike(part.text)) for part in before]
    if (message, evidence, subject, after) == (result.message, result.evidence, result.subject, before):
        return result
    # A command with a word struck from it would do something else, so it is left out.
    kept = (new for old, new in zip(before, after, strict=True) if old == new or not old.place)
    return replace(result, message=message, remedy=joined(*kept), evidence=evidence, subject=subject)


class Reason(Struct, frozen=True):
    """A reason code, with its meaning and its remedy. Declare it beside the probe that gives it.

    The advice may have blanks, written {link:the link}. A probe fills them in with about(). Where only
    the code is known, as in `netready explain` and docs/reasons.md, the words after the colon are used.
    """

    code: str
    meaning: str
    advice: RemedyPiece | tuple[RemedyPiece, ...] = ""
    # A remedy that about(), with_remedy() or then() has fitted to one case takes the place of the general
    # advice.
    specific_remedy: tuple[RemedyPiece, ...] = ()
    # A warning that is only a risk starts no trial, because a fresh pod could neither confirm nor disprove
    # it.
    only_a_risk: bool = False

    @property
    def pieces(self) -> tuple[RemedyPiece, ...]:
        return self.specific_remedy or self._advice_with({})

    @property
    def remedy(self) -> str:
        return joined(*self.pieces)

    def about(self, **values: object) -> "Reason":
        """Fills in the blanks. Values are quoted as for a shell, so none can pass for a command."""
        return self.with_remedy(*self._advice_with(values))

    def _advice_with(self, values: dict[str, object]) -> tuple[RemedyPiece, ...]:
        def fill(text: str) -> str:
            return _BLANK.sub(
                lambda blank: quoted(values[blank[1]]) if blank[1] in values else blank[2], text
            )

        return tuple(
            fill(piece)
            if isinstance(piece, str)
            else PodAdvice(piece.action, fill(piece.words), fill(piece.words_for_k3s))
            for piece in (self.advice if isinstance(self.advice, tuple) else (self.advice,))
        )

    def with_remedy(self, *pieces: RemedyPiece) -> "Reason":
        """Replaces the remedy, for a case that the usual advice does not fit."""
        return replace(self, specific_remedy=tuple(filter(None, pieces)))

    def then(self, *pieces: RemedyPiece) -> "Reason":
        """Adds commands, as util/commands.py writes them, or more words."""
        return self.with_remedy(*self.pieces, *pieces)

    def failed(self, message: str, subject: Sequence[object] | None = None, **evidence: object) -> Result:
        return self._result(Grade.FAIL, message, subject, evidence)

    def warned(self, message: str, subject: Sequence[object] | None = None, **evidence: object) -> Result:
        return self._result(Grade.WARN, message, subject, evidence)

    def unknown(self, message: str, **evidence: object) -> Result:
        return self._result(Grade.UNKNOWN, message, None, evidence)

    def _result(self, grade: Grade, message: str, subject: Sequence[object] | None, evidence: Json) -> Result:
        names = None if subject is None else tuple(map(str, subject))
        return Result(
            grade, self.code, message, self.remedy, evidence, subject=names, remedy_pieces=self.pieces
        )


class Origin(Struct, frozen=True):
    """The profile or plugin that a probe comes from, where that gives a version or a link to its docs."""

    name: str
    version: str = ""
    docs: str = ""


class Outcome(Struct, frozen=True):
    """A result, with what the policy needs to know of the probe that gave it."""

    name: str
    condition: str
    result: Result
    family: Family | None = None
    liveness: bool = False
    overruled_by: OverruledBy = "nothing"
    # `doubts` marks a warning that may be a real fault, so that a trial pod is started to find out.
    doubts: bool = False
    # A probe's own failAfter, in seconds, replaces both timing.failAfter and the longer wait for liveness
    # probes.
    fail_after: float | None = None
    origin: Origin | None = None

    @property
    def pending(self) -> bool:
        return self.result.reason == PENDING and self.result.grade is Grade.UNKNOWN


class Declaration(Struct, frozen=True):
    """All that the agent knows of a vendor's Python probe, whose code runs in another process."""

    name: str
    condition: Condition
    plugin_type: str | None
    requires: tuple[str, ...]
    interval: float
    timeout: float
    liveness: bool
    fail_after: float | None = None
    overruled_by: OverruledBy = "nothing"
    warn_only: bool = False
    origin: Origin | None = None


class Problem(Struct, frozen=True):
    """A file of the operator's or a vendor's that could not be used."""

    source: str
    message: str

    def __post_init__(self) -> None:
        # An error quotes the file, and a file that does not load cannot tell which of its words are secret.
        pieces = self.message.split(self.source) if self.source else [self.message]
        force_setattr(self, "message", self.source.join(strike(piece, strict=True) for piece in pieces))


class CniSummary(Struct, frozen=True, rename="camel"):
    config_file: str | None = None
    profiles: tuple[str, ...] = ()
    runtime: str = "containerd"
    runtime_version: str = ""
    network: str | None = None
    plugins: tuple[str, ...] = ()
    shadowed: tuple[str, ...] = ()
    conf_dir: str = ""
    bin_dirs: tuple[str, ...] = ()


class Findings(Struct, frozen=True):
    """The outcome of every probe, all from the same state of the node."""

    outcomes: tuple[Outcome, ...] = ()
    cni: CniSummary = CniSummary()
    families: tuple[Family, ...] = ()
    problems: tuple[Problem, ...] = ()
    # `unloaded` has the name prefixes of probes that may be missing because the CNI config, a profile or a
    # Python plugin could not be loaded. Their absence must not count as a recovery.
    unloaded: tuple[str, ...] = ()
    disabled: frozenset[str] = frozenset()
    # `ran_at` has the start of the last run of each failing probe that runs a command or makes a request, so
    # that an outdated result cannot turn a condition False.
    ran_at: dict[str, float] = field(default_factory=dict)
    # `delays` has the extra seconds for which each probe must fail before its condition turns False, as while
    # it waits for a trial pod.
    delays: dict[str, float] = field(default_factory=dict)

    def may_be_unloaded(self, probe: str) -> bool:
        return probe.startswith(self.unloaded) and probe not in self.disabled


class Verdict(Struct, frozen=True):
    """What one Node condition says."""

    status: Status
    reason: str
    message: str


# An agent tests its node against this many other nodes, or against all of them in a smaller cluster.
SAMPLE_SIZE = 8


class Node(Struct, frozen=True):
    """What probes know of a Node object, their own or a peer's."""

    name: Annotated[str, Meta(description="Its name.")]
    uid: Annotated[str, Meta(description="Its uid.")] = ""
    ready: Annotated[bool, Meta(description="Whether its Ready condition is True.")] = True
    addresses: Annotated[tuple[str, ...], Meta(description="Its internal IP addresses.")] = ()
    pod_cidrs: Annotated[tuple[str, ...], Meta(description="Its pod ranges.")] = ()
    labels: Annotated[dict[str, str], Meta(description="Its labels.")] = field(default_factory=dict)
    annotations: Annotated[dict[str, str], Meta(description="Its annotations.")] = field(default_factory=dict)
    runtime: Annotated[str, Meta(description="Its container runtime, such as `containerd://2.1.4`.")] = ""
    resources: Annotated[
        tuple[str, ...], Meta(description="The extended resources of which it has some to give.")
    ] = ()
    canary: Annotated[
        str, Meta(description="The part of a peer's `netready/canary` that says where its canary is.")
    ] = ""
    trial_left_the_node: Annotated[
        bool | None,
        Meta(
            description="Whether a peer's last trial pod reached beyond its node. None if that is not known."
        ),
    ] = None
    virtual: Annotated[
        bool, Meta(description="No machine on the pod network stands behind it, as with virtual-kubelet.")
    ] = False
    withdrawn: Annotated[
        bool,
        Meta(
            description="It shows that its CNI is down, or that it is going away. Either takes its routes "
            "along."
        ),
    ] = False
    ready_since: Annotated[
        float,
        Meta(
            description="When it and its network last became ready, in seconds since the epoch. 0 means "
            "long ago."
        ),
    ] = 0.0

    @property
    def zone(self) -> str:
        """Its label `topology.kubernetes.io/zone`, or an empty string."""
        return self.labels.get(ZONE_LABEL, "")

    @property
    def serves_pods(self) -> bool:
        """Whether it is ready, real and not withdrawn, so that its pods should be reachable."""
        return self.ready and not self.virtual and not self.withdrawn


class Cluster(Struct, frozen=True):
    """What probes know of the cluster. A field is empty where it is not known."""

    # `configured` means that the agent has an API server to talk to, whether or not that server answers now.
    configured: bool = False
    api_addresses: tuple[str, ...] = ()
    service_cidrs: tuple[str, ...] = ()


class Attachment(Struct, frozen=True):
    """A NetworkAttachmentDefinition, or the `error` that kept it from being read."""

    config: str = ""
    resource: str = ""
    error: str = ""

    @property
    def ok(self) -> bool:
        return not self.error


def is_windows(labels: Mapping[str, str] | None) -> bool:
    """Whether these are the labels of a Windows Node, or a nodeSelector for such Nodes alone."""
    return WINDOWS_LABELS.items() <= (labels or {}).items()


def family_of(address: str) -> Family:
    return 6 if ":" in address else 4


def is_address(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True


def parse_range(text: str) -> IPv4Network | IPv6Network:
    """Parses a range. Host bits may be set, so 10.0.0.5/24 gives 10.0.0.0/24."""
    return ip_network(text, strict=False)


def condition_of(node: Json, name: str) -> Json:
    """Returns the Node's condition of this type, or an empty mapping if it has none."""
    conditions = node.get("status", {}).get("conditions") or ()
    return next((condition for condition in conditions if condition.get("type") == name), {})
