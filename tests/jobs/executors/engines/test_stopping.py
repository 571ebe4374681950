"""When a stop is left to the replica's supervisor, and when to the engine."""

import os
import time
from unittest.mock import Mock

from jobs.executors.engines.engine import Sight
from jobs.executors.engines.executor import EngineExecutor, Member
from training.supervisor.launch import Launch, Mount
from training.supervisor.spool import Spool


def test_an_engine_that_lags_behind_a_started_replica_is_not_asked_to_end_it_at_once(tmp_path):
    engine = Mock(tag="tag", title="Engine", poll_seconds=1)
    engine.render.return_value, engine.submit.return_value = ["document"], "handle"
    engine.adapt.side_effect = lambda gang, launch: launch
    engine.look.side_effect = lambda gangs: {gang.name: [Sight(waiting="Starting")] for gang in gangs}
    results = Mount(str(tmp_path), "/results", True, "")
    executor, spool = EngineExecutor(engine), Spool(tmp_path / "replica-0")
    executor.start(spool, Launch(1, "a", 1, 0, results, "/results", str(tmp_path), 20000, command="true"))
    Member.of(spool).inner.claim.touch()
    executor.stop(spool)

    def poll_after(seconds):
        os.utime(spool.stop, (time.time() - seconds,) * 2)
        executor.poll([spool])

    poll_after(0)
    assert not engine.cancel.called
    poll_after(30)
    assert engine.cancel.called
