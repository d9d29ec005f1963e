"""The built-in profiles, each against a reconstruction of its CNI."""

from integration.scenarios.rebuilt import calico, cilium, clouds, reference, switches

ROWS = [*calico.ROWS, *cilium.ROWS, *clouds.ROWS, *reference.ROWS, *switches.ROWS]
