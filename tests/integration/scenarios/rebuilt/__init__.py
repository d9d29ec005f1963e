"""The built-in profiles, each against a reconstruction of its CNI."""

from integration.scenarios.rebuilt import calico, cilium, clouds, others, reference, switches

ROWS = [*calico.ROWS, *cilium.ROWS, *clouds.ROWS, *others.ROWS, *reference.ROWS, *switches.ROWS]
