# The agent's flags that extraArgs may not hold, since other objects of the chart must agree with them.
# Each has the value to set instead.
--config: config
--host-root: hostMounts
--listen: listen
--metrics-listen: metrics
--canary-listen: canary
--trial-listen: trial
--watch-pods: trial.watchPods
--labelled-profiles: labelledProfiles
--dry-run: dryRun
--clean-up: dryRun
