"""Limits on wrong passwords.

Strangers share one allowance for each account. A browser in which the user has signed in before has its
own, so strangers cannot use it up. A refused attempt is not counted, so every wait has an end.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from ipaddress import IPv6Address, IPv6Network, ip_address

from django.db import transaction
from django.utils import timezone

from jobs.accounts import audit
from jobs.accounts.models import PasswordGuess, User, digest
from runyard.errors import RunyardError
from runyard.units import count_of

WINDOW = timedelta(minutes=15)
PER_CLIENT = 5
PER_ACCOUNT = 20
PER_ADDRESS = 30

# How many wrong passwords each counter allows in the window. The first is the client's own.
Limits = dict[str, int]


class TooManyGuesses(RunyardError):
    def __init__(self, seconds: int) -> None:
        self.seconds = seconds
        super().__init__(
            f"Too many wrong passwords. Try again in {count_of(math.ceil(seconds / 60), 'minute')}."
        )


@dataclass
class Guess:
    right: bool = False


def for_stranger(username: str, address: str) -> Limits:
    network = _network(address)
    return {
        digest(f"client {network} {username}"): PER_CLIENT,
        digest(f"account {username}"): PER_ACCOUNT,
        digest(f"address {network}"): PER_ADDRESS,
    }


def for_browser(browser: str) -> Limits:
    return {digest(f"browser {browser}"): PER_CLIENT}


def for_signed_in(user: User) -> Limits:
    return {digest(f"user {user.pk}"): PER_CLIENT}


@contextmanager
def counted(limits: Limits, username: str, address: str) -> Iterator[Guess]:
    """A guess counts as wrong from the start, or many sent at once would all pass the check."""
    _check(limits)  # also before the transaction, so that a flood of refusals takes no write lock
    with transaction.atomic():
        _check(limits)
        PasswordGuess.objects.filter(time__lte=timezone.now() - WINDOW).delete()
        rows = [PasswordGuess.objects.create(counter=counter).pk for counter in limits]
    guess = Guess()
    yield guess
    if guess.right:
        PasswordGuess.objects.filter(pk__in=rows).delete()
        PasswordGuess.objects.filter(counter=next(iter(limits))).delete()
    elif _seconds_to_wait(limits):
        subject = username if User.objects.filter(username=username).exists() else "an unknown user"
        audit.record(None, "user.limit_sign_in", subject, detail=f"too many wrong passwords, from {address}")


def _check(limits: Limits) -> None:
    if seconds := _seconds_to_wait(limits):
        raise TooManyGuesses(seconds)


def _seconds_to_wait(limits: Limits) -> int:
    start, waits = timezone.now() - WINDOW, [0]
    for counter, allowed in limits.items():
        recent = PasswordGuess.objects.filter(counter=counter, time__gt=start).order_by("-time")
        waits += [math.ceil((guess.time - start).total_seconds()) for guess in recent[allowed - 1 : allowed]]
    return max(waits)


def _network(address: str) -> str:
    """One IPv6 customer holds a whole /64."""
    try:
        parsed = ip_address(address)
    except ValueError:
        return "unknown"
    if isinstance(parsed, IPv6Address):
        return str(parsed.ipv4_mapped or IPv6Network((int(parsed), 64), strict=False))
    return str(parsed)
