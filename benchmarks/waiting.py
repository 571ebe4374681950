"""Wait for a condition, and fail where it hangs."""

import time
from collections.abc import Callable

POLL_SECONDS = 0.01
HANG_SECONDS = 120


def wait_until(condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + HANG_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {HANG_SECONDS} s for {what}.")
        time.sleep(POLL_SECONDS)
