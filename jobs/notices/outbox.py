"""Send the notices that are due, at least once each."""

import threading
from datetime import timedelta

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from jobs import hints
from jobs.notices import channels, wording
from jobs.runs.models import Event, Notice
from runyard.errors import RunyardError

# Seconds until the next try. Each is longer than a try can take, so none is sent twice at once.
PAUSES = (90, 300, 900, 3600, 14400)
_sending = threading.Lock()


def due() -> QuerySet[Notice]:
    return Notice.objects.filter(due_at__lte=timezone.now()).order_by("id")


def send_in_background() -> None:
    """A slow receiver must not take the threads that launch jobs."""

    def work() -> None:
        try:
            send_due()
        finally:
            connection.close()
            _sending.release()

    if _sending.acquire(blocking=False):
        threading.Thread(target=work, name="notices", daemon=True).start()


def send_due() -> None:
    while notice := due().select_related("job__owner", "job__sweep").first():
        is_last = notice.tries >= len(PAUSES)
        again_at = None if is_last else timezone.now() + timedelta(seconds=PAUSES[notice.tries])
        if not Notice.objects.filter(pk=notice.pk, tries=notice.tries).update(
            tries=notice.tries + 1, due_at=again_at
        ):
            continue
        send = channels.email if notice.channel == Notice.Channel.EMAIL else channels.webhook
        try:
            send(notice.job, wording.of(notice))
        except RunyardError as error:
            is_last = is_last or isinstance(error, channels.Hopeless)
            outlook = "was not sent" if is_last else "will be tried again"
            Event.objects.get_or_create(
                job=notice.job, state="", message=f"The {notice.channel} notice {outlook}. {error}"
            )
            hints.announce(hints.state_changed, job_id=notice.job_id)
            if not is_last:
                continue
        Notice.objects.filter(pk=notice.pk).update(due_at=None)
