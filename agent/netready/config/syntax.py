"""What Kubernetes accepts as the key of a label or a taint, and as a label's value."""

import re

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DOMAIN = r"(?=[^/]{1,253}/)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"

QUALIFIED_NAME = re.compile(f"({_DOMAIN}/)?{_NAME}")
LABEL_VALUE = re.compile(f"({_NAME})?")
