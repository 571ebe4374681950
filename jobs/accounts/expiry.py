from datetime import datetime, timedelta

from django.utils import timezone

from runyard.errors import SpecError
from runyard.spec.fields import duration_seconds


def expiry(expires_in: str, most_days: int) -> datetime:
    """A bare number is refused: it would be read as seconds, and is usually meant as days."""
    try:
        seconds = 0 if expires_in.isdecimal() else duration_seconds(expires_in)
    except ValueError:
        seconds = 0
    if not 0 < seconds <= most_days * 86400:
        raise SpecError({"expires_in": f"Give a duration with its unit, such as 12h, up to {most_days}d."})
    return timezone.now() + timedelta(seconds=seconds)
