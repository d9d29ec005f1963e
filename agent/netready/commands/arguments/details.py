"""What --help says of a command after its summary."""

DETAILS = {
    "check": (
        "Without credentials it skips what needs a cluster. With them, it asks the node's agent what the "
        "canary and the trials have seen. As root on the node it also gives hints, which name a firewall "
        "rule, tc filter or IPsec policy that drops pod traffic. A hint never changes the verdict, and its "
        "absence proves nothing. The JSON has them under `hints`: kind, message, rule and remedy."
    ),
    "status": (
        "For another node it needs that node's kubelet, but not its pod network. You must be allowed to "
        "list pods, and to get and create `pods/portforward`, in the agents' namespace. Give -n if that is "
        "not netready."
    ),
    "snapshot": (
        "It is JSON of up to 16 MiB, which later releases read too. It holds addresses, link and file "
        "names, and probes' messages. CNI configs are masked but for the harmless values that probes read, "
        "tokens are reduced to their expiry, and HTTP bodies are left out. For a command, a request or a "
        "probe that met a secret it holds only the result, so a replay runs nothing."
    ),
    "open": (
        "It serves the page on 127.0.0.1, under a random path, until Ctrl-C. The browser is started with "
        "another path, which works once. It needs the same rights as `status`."
    ),
    "bundle": (
        "It only reads, starts no pod, and goes on past what is forbidden, dead or slow. It holds Nodes, "
        "Events, the chart's objects, and each chosen node's status, snapshot and logs; its README.txt says "
        "what is missing. The limits are 2 MiB a log, 1,000 objects a list and 256 MiB in all. No Secret "
        "is read. Environment values, foreign annotations, probes' commands and whatever looks like a "
        "secret are redacted. Names, labels and addresses stay."
    ),
    "nodes": (
        "It groups causes and warnings, each with its remedy, and shows the budget in use. A node is stale "
        "once its heartbeat is two periods and a minute old, and orphaned if it has a taint or a slot and "
        "no agent. Agents in a dry run are asked through port-forwards, with the same rights as for "
        "`status`. In the JSON, `slotHolders` and `orphans` are null if you may not list Leases, or "
        "DaemonSets and pods."
    ),
    "explain": (
        "For a node it gives the cause, evidence and remedy, the last three faults, the pods that never "
        "started, and what a removed CNI left behind. For a pod or a workload it names each taint or label "
        "that keeps it off nodes."
    ),
    "release": (
        "It takes only pods that never got a network and have a controller other than a DaemonSet. On a "
        "node with no fault, they must have waited two minutes. A Job counts an eviction against its "
        "backoffLimit. It exits 1 if you say no, or if an eviction is refused."
    ),
    "preflight": (
        "It reads what is installed: workloads that the pod network waits for and that lack a toleration, "
        "autoscalers, the descheduler's policy, health checks on netready's conditions, and the agents' "
        "mounts. Warnings leave the exit code alone. For Cluster API, run it on the management cluster too."
    ),
    "override": (
        "It works even where the agent is dead, and lifts the soft taint too. The conditions stay False, so "
        "a health check still acts on them."
    ),
    "trial": (
        "You must be allowed to get and patch the Node. It exits 2 if no trial was started: the Node is "
        "absent or not Ready, trials are off, or the agent is old or silent. Progress goes to standard "
        "error. The JSON has node, result, reason, message, remedy, time, canary and overruled."
    ),
    "cleanup": (
        "That is its taints, conditions, labels, annotations and Leases. It refuses while an agent that "
        "writes runs there, or the DaemonSet would start one."
    ),
    "validate": (
        "It needs neither Helm nor a cluster. Values are held to the chart of the same release. It also "
        "checks what Helm passes on unread: `profiles`, `extraArgs`, and how the keys of `config` combine. "
        "It cannot tell which APIs your cluster serves, and leaves `affinity` and the like to the API "
        "server."
    ),
    "test": (
        "The built-in profiles always run beside it. A case has no canary, trial pod or Python probe, and "
        "every host path is mounted. A case that expects nothing, or names no existing probe, is invalid."
    ),
    "completion": (
        "Add `source <(netready completion bash)` to your shell's start-up file. `kubectl netready` needs "
        "only kubectl_complete-netready on the PATH."
    ),
}
