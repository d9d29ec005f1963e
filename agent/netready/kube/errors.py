"""The ways in which a request to the API server can fail."""


class ApiError(Exception):
    """A request failed. `status` is the HTTP status, or 0 if no usable answer came."""

    def __init__(self, status: int, message: str, is_rbac_denial: bool = False) -> None:
        super().__init__(message)
        self.status = status
        self.is_rbac_denial = is_rbac_denial
        # A webhook chooses its own status code, so only the API server's fixed wording marks a denial.
        self.is_admission_denial = " denied the request" in message or " denied request" in message

    @property
    def may_have_applied(self) -> bool:
        """Whether the failed write may still take effect, which the API server allows for up to a minute."""
        return self.status == 0 or self.status >= 500


class WatchSilent(ApiError):
    """A watch has sent nothing for a long time. Only a new list can tell a quiet server from a hung proxy."""

    def __init__(self) -> None:
        super().__init__(0, "the watch has been silent")
