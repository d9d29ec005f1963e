"""Formats log records as text or JSON. Either way a record is one line, whatever its message holds."""

import json
import logging
from datetime import UTC, datetime

from netready.util.secrets import strike
from netready.util.text import printable


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"
        message = record.getMessage()
        if record.exc_info:
            message += ": " + self.formatException(record.exc_info)
        # The engine has redacted the probes' results, but an error from a library or about a file may quote
        # anything.
        message = printable(strike(message), 4096)
        if self._as_json:
            fields = getattr(record, "fields", {})
            return json.dumps({"time": time, "level": record.levelname.lower(), "message": message} | fields)
        return f"{time} {record.levelname:<7} {message}"


def configure(log_format: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(log_format == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("netready").setLevel(level.upper())
    logging.captureWarnings(True)
