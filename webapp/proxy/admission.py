"""Whether a visitor may reach a port now."""

import asyncio
import time
from dataclasses import dataclass
from enum import Enum, auto

from jobs.accounts.actions import port_passes, tokens
from jobs.accounts.models import User
from jobs.runs.models import Job, Replica
from webapp.proxy.origins import PortOrigin
from webapp.scopes import user_of_session
from webapp.threads import ConnectedThreads

# A page's many requests share one look at the database, and open connections take another this often.
FRESH_SECONDS = 1.0


class Refusal(Enum):
    UNKNOWN_VISITOR = auto()
    NO_SUCH_PORT = auto()  # also for a job that the visitor may not see
    NOT_ALLOWED = auto()
    ENDED = auto()
    NOT_STARTED = auto()


@dataclass(frozen=True)
class Claim:
    origin: PortOrigin
    token: str | None
    passes: tuple[str, ...]


Verdict = Replica | Refusal
_recent: dict[Claim, tuple[float, asyncio.Future[Verdict]]] = {}
_looking = ConnectedThreads(4, "admission")


def refusal_for(user: User, job: Job, port: int) -> Refusal | None:
    if port not in job.spec.get("ports", ()):
        return Refusal.NO_SUCH_PORT
    if not job.can_be_entered_by(user):
        return Refusal.NOT_ALLOWED
    return Refusal.ENDED if job.has_ended else None


async def judge(claim: Claim) -> Verdict:
    now = time.monotonic()
    while _recent and _recent[oldest := next(iter(_recent))][0] <= now:
        del _recent[oldest]
    if claim not in _recent:
        lookup = asyncio.ensure_future(_looking.run(lambda: _verdict_on(claim)))
        _recent[claim] = now + FRESH_SECONDS, lookup
    verdict = await asyncio.shield(_recent[claim][1])
    if isinstance(verdict, Refusal):
        _recent.pop(claim, None)  # a job that has just started opens at once
    return verdict


async def until_withdrawn(claim: Claim, replica: Replica) -> None:
    while True:
        await asyncio.sleep(FRESH_SECONDS)
        if await judge(claim) != replica:
            return


def forget() -> None:
    _recent.clear()


def _verdict_on(claim: Claim) -> Verdict:
    user = _user_of(claim)
    if user is None:
        return Refusal.UNKNOWN_VISITOR
    job_id, port = claim.origin.job_id, claim.origin.port
    replica = Replica.objects.live().filter(attempt__job_id=job_id, index=0).first()
    if replica and not refusal_for(user, replica.job, port):
        return replica
    job = Job.objects.visible_to(user).filter(pk=job_id).first()
    return (refusal_for(user, job, port) or Refusal.NOT_STARTED) if job else Refusal.NO_SUCH_PORT


def _user_of(claim: Claim) -> User | None:
    if claim.token is not None:
        return tokens.user_for_token(claim.token)
    key = port_passes.session_key_for(claim.passes, str(claim.origin))
    return user_of_session(key) if key else None
