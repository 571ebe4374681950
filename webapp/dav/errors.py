from rest_framework.exceptions import APIException


class Refusal(APIException):
    """WebDAV clients act on the status, so each refusal names the one that the RFC gives it."""

    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status_code = status
