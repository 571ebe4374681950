import time


def wait_for(condition, timeout=60):
    """Return the condition's first true value. The timeout only guards against a hang."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(0.05)
    return value
