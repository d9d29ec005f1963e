"""Declares the reason codes that any probe can get when it is skipped or cannot reach a verdict."""

from netready.model import NO_EVIDENCE, PREREQUISITE_FAILED, Reason, Result, read_pod_log
from netready.probes.context import Context

WAITS_FOR_PREREQUISITE = Reason(
    PREREQUISITE_FAILED,
    "This probe cannot run, because another that it depends on fails. The message names that one.",
    "Fix the failure of that other probe first.",
)
PENDING = Reason(
    "Pending", "A probe has not given its first answer.", "Wait. The probe answers or times out by itself."
)
NODE_UNAVAILABLE = Reason(
    "NodeUnavailable",
    "The agent has not been able to read its Node from the API server.",
    "Run `netready status node/NAME`, whose API line has the error.",
)
MOUNT_STALE = Reason(
    "MountStale",
    "A directory that the agent mounts was replaced on the host, as when a CNI is reinstalled. The agent "
    "exits with code 75 to get a fresh mount. If the config directory was deleted, containerd 1.6 needs a "
    "restart too.",
    "Nothing; the agent restarts itself.",
)
READ_FAILED = Reason(
    "ReadFailed",
    "The agent could not read something.",
    "The message says what it was. If it is a file, see that root can read it.",
)
CREDENTIALS_UNUSABLE = Reason(
    "CredentialsUnusable",
    "A probe's CA file or token file is missing or malformed, or the daemon refuses the token.",
    read_pod_log("See whether {pod} is running, and read its log: it writes those files."),
)
READ_HUNG = Reason(
    "ReadHung",
    "A file system has not answered for 2 seconds, as when an NFS server is gone.",
    "Repair the mount that holds the path in the message. The probe then recovers by itself.",
)
FILE_TOO_LARGE = Reason(
    "FileTooLarge", "A file is larger than 1 MiB.", "Find out what wrote that file, because no CNI would."
)
CONFIG_TOO_DEEP = Reason(
    "ConfigTooDeep",
    "A CNI config is nested deeper than 200 levels.",
    "Find out what wrote that file, because no CNI would.",
)
RUNTIME_CONFIG_TOO_COMPLEX = Reason(
    "RuntimeConfigTooComplex",
    "The container runtime's config is over a limit that the message states, so it was not read.",
    "Simplify it, or set both cni.confDir and cni.binDirs.",
)
TIMED_OUT = Reason(
    "TimedOut", "A command or a Python probe took too long.", "Run it by hand, or raise its timeout."
)
PROBE_ERROR = Reason("ProbeError", "A probe crashed.", "Report it to the probe's author.")
PREREQUISITE_CYCLE = Reason(
    "PrerequisiteCycle",
    "Probes of several profiles require each other.",
    "Remove one of those `requires` entries from its profile.",
)
INVALID_CONFIG = Reason("InvalidConfig", "The agent has no valid config.", "Run `netready validate` on it.")
NOTHING_TO_GO_BY = Reason(
    NO_EVIDENCE,
    "A probe has nothing to judge by, for example because no peer is Ready. If the probe had failed before, "
    "its taint stays.",
    "Wait for the peers or the CNI config to come back, or use `netready override`.",
)
NOT_APPLICABLE = Reason("NotApplicable", "Skipped: the probe does not apply to this node.", "Nothing.")
NOT_MOUNTED = Reason(
    "NotMounted",
    "Skipped: the probe's path is not mounted into the agent's pod.",
    "Set the chart's preset for your platform, or add that directory to hostMounts.",
)
NO_CLUSTER = Reason(
    "NoCluster", "Skipped: the probe needs the Node object.", "Give --kubeconfig and --node-name."
)
FACT_MISSING = Reason(
    "FactMissing",
    "Skipped: the probe uses a value from the CNI config or the Node that is not set here.",
    "Nothing.",
)
NOT_RECORDED = Reason(
    "NotRecorded", "Skipped: the snapshot is from a release that did not read this.", "Take a new snapshot."
)
PROBE_NOT_LOADED = Reason(
    "ProbeNotLoaded",
    "A profile or a Python plugin did not load.",
    "Run `netready status node/NAME`, which shows the cause.",
)


def not_loaded(_: Context) -> Result:
    """Always unknown. It takes the place of the probes of a profile that could not be read."""
    reason = PROBE_NOT_LOADED.with_remedy("Run `netready validate` on the file.")
    return reason.unknown("a profile with probes for this condition could not be loaded")


BUILTINS = {"not-loaded": not_loaded}
