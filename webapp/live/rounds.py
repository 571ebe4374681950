"""Look again at every socket's permission and job, in rounds: two queries for each signed-in client."""

import asyncio
import time
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

from django.db.models import Max

from jobs import hints
from jobs.accounts.models import User
from jobs.pipelines.models import Pipeline, Submission
from jobs.runs.models import Event, Job
from webapp.scopes import header, user_of
from webapp.threads import ConnectedThreads

ROUND_SECONDS = 2.0
# With hundreds of people watching, rounds are spaced to take no more of a core than this.
_MAX_SHARE = 0.1


class Sight(NamedTuple):
    user: User
    # Changes with anything in the job's description, or with any job. Only a queued job changes without it.
    fingerprint: tuple[Any, ...] = ()
    batch: int = 0


class _Question(NamedTuple):
    scope: Any
    job_id: int | None
    answer: "asyncio.Future[Sight | None]"


class Rounds:
    def __init__(self) -> None:
        self._thread = ConnectedThreads(1, "rounds")
        self._questions: list[_Question] = []
        self._task: asyncio.Task[None] | None = None

    async def next(self, scope: Any, job_id: int | None) -> Sight | None:
        """None once the client is signed out, or may not see that job."""
        answer: asyncio.Future[Sight | None] = asyncio.get_running_loop().create_future()
        self._questions.append(_Question(scope, job_id, answer))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._go_round())
        return await answer

    async def _go_round(self) -> None:
        cost = 0.0
        while self._questions:
            await asyncio.sleep(max(ROUND_SECONDS, min(cost / _MAX_SHARE, hints.WATCHED_SECONDS / 2)))
            asked, self._questions = self._questions, []
            looking = asyncio.ensure_future(self._thread.run(partial(_look, asked)))
            await asyncio.wait([looking])
            error = looking.exception()
            sights, cost = ({}, 0.0) if error else looking.result()
            for answer in (question.answer for question in asked if not question.answer.done()):
                if error:
                    answer.set_exception(error)
                else:
                    answer.set_result(sights.get(answer))


def sights_of(user: User, job_ids: set[int]) -> dict[int | None, Sight]:
    jobs = Job.objects.visible_to(user).filter(pk__in=job_ids).order_by()
    rows = jobs.values_list("pk", "state", "phase", "waiting_for", "stale_since", "links").annotate(
        Max("events"), Max("attempts__replicas__feed__batch")
    )
    return {row[0]: Sight(user, row[1:-1], row[-1] or 0) for row in rows}


def fingerprint_of_all_jobs() -> tuple[int | None, ...]:
    # A pipeline ends, or has a step refused, without any job's changing.
    ids = (model.objects.aggregate(newest=Max("id"))["newest"] for model in (Event, Submission))
    return (*ids, Pipeline.objects.running().count())


def _look(asked: list[_Question]) -> tuple[dict[Any, Sight], float]:
    began, by_client = time.thread_time(), defaultdict(list)
    sights: dict[Any, Sight] = {}
    for question in asked:
        client = tuple(
            header(question.scope, name) for name in (b"authorization", b"cookie", b"origin", b"host")
        )
        by_client[client].append(question)
    of_all = fingerprint_of_all_jobs() if any(each.job_id is None for each in asked) else ()
    for own in by_client.values():
        if user := user_of(own[0].scope):
            seen = {
                None: Sight(user, of_all),
                **sights_of(user, {each.job_id for each in own if each.job_id}),
            }
            sights |= {each.answer: seen[each.job_id] for each in own if each.job_id in seen}
    for job_id in {question.job_id for question in asked if question.answer in sights} - {None}:
        hints.watched.send(None, job_id=job_id)
    return sights, time.thread_time() - began
