"""What the supervisors' looks at the ranks' stacks add up to. Pure."""

import math
import statistics
from collections.abc import Mapping

# By rank, how often it was found at each activity.
Looks = Mapping[int, Mapping[str, int]]
LEAST_LOOKS = 60
_LEAST_LEAD = 0.15
# In standard errors. A week has a great many chances to be wrong.
_CERTAINTY = 5


def slow_rank(looks: Looks) -> tuple[int, float, float] | None:
    """The rank that seldom waits while the others often do, its share of waiting, and theirs."""
    # A rank that evaluates or saves for all is not slow.
    shares = {
        rank: _share(own, "waiting", "aside")
        for rank, own in looks.items()
        if sum(own.values()) >= LEAST_LOOKS
    }
    if len(shares) < 2 or len(shares) < len(looks):
        return None
    rank = min(shares, key=shares.__getitem__)
    own, others = shares[rank], statistics.median(share for each, share in shares.items() if each != rank)
    mean, count = (own + others) / 2, min(sum(each.values()) for each in looks.values())
    error = math.sqrt(2 * mean * (1 - mean) / count)
    return (rank, own, others) if others - own > max(_LEAST_LEAD, _CERTAINTY * error) else None


def loading(looks: Looks) -> float:
    """The share of time in which the hungriest rank waits for its data loader."""
    return max(
        (_share(own, "loading") for own in looks.values() if sum(own.values()) >= LEAST_LOOKS), default=0
    )


def _share(own: Mapping[str, int], *activities: str) -> float:
    return sum(own.get(each, 0) for each in activities) / sum(own.values())
