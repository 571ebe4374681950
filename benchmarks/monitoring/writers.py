"""The training script: `writers.py SYSTEM WORK RUN [STORE]`. It runs in each system's own environment."""

import json
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module

SERIES, STEPS = 10, 20_000
SPIKE, SPIKE_STEP = 99.5, 654_321
SLOW_STEPS = 60
LONG_STEPS = {"1M": 1_000_000, "10M": 10_000_000}

Log = Callable[[dict[str, float], int], object]


@contextmanager
def runyard(run: str, store: str, is_live: bool) -> Iterator[Log]:
    yield import_module("runyard.track").log


@contextmanager
def trackio(run: str, store: str, is_live: bool) -> Iterator[Log]:
    library = import_module("trackio")
    library.init(project=run, name=run, auto_log_gpu=False, auto_log_cpu=False)
    yield lambda values, step: library.log(values, step=step)
    library.finish()


@contextmanager
def tensorboard(run: str, store: str, is_live: bool) -> Iterator[Log]:
    """As torch's SummaryWriter does it, but with one record for all of a step's values."""
    event = import_module("tensorboard.compat.proto.event_pb2").Event
    writer = import_module("tensorboard.summary.writer.event_file_writer").EventFileWriter(f"{store}/{run}")

    def log(values: dict[str, float], step: int) -> None:
        summary = {"value": [{"tag": name, "simple_value": value} for name, value in values.items()]}
        writer.add_event(event(wall_time=time.time(), step=step, summary=summary))
        if is_live:  # or it would wait for two minutes
            writer.flush()

    yield log
    writer.close()


@contextmanager
def aim(run: str, store: str, is_live: bool) -> Iterator[Log]:
    tracked = import_module("aim").Run(repo=store, system_tracking_interval=None, capture_terminal_logs=False)
    tracked.name = run
    yield lambda values, step: tracked.track(values, step=step)
    tracked.close()


@contextmanager
def mlflow(run: str, store: str, is_live: bool) -> Iterator[Log]:
    """Its fastest way: the largest batches that it takes."""
    client, metric = import_module("mlflow").MlflowClient(), import_module("mlflow.entities").Metric
    run_id = client.create_run("0", run_name=run).info.run_id
    waiting: list[object] = []

    def send() -> None:
        client.log_batch(run_id, waiting[:])
        waiting.clear()

    def log(values: dict[str, float], step: int) -> None:
        waiting.extend(metric(name, value, int(time.time() * 1000), step) for name, value in values.items())
        if is_live or len(waiting) >= 1000:
            send()

    yield log
    send()
    client.set_terminated(run_id)


def report(**facts: float) -> None:
    print("REPORT", json.dumps(facts), flush=True)


def bulk(log: Log) -> None:
    rows = [{f"m{index}": random.random() for index in range(SERIES)} for _ in range(STEPS)]
    began, calls = time.time(), []
    for step, row in enumerate(rows):
        before = time.perf_counter()
        log(row, step)
        calls.append(time.perf_counter() - before)
    report(began=began, call=statistics.fmean(calls))


def slow(log: Log) -> None:
    """The first point is followed by a pause, in which readers can find the run."""
    for step in range(SLOW_STEPS + 1):
        called = time.time()
        log({"m9": random.random()}, step)
        report(called=called)
        time.sleep(random.uniform(0.1, 0.4) if step else 10)


def main(system: str, work: str, run: str, store: str = "") -> None:
    random.seed(run)
    opened = {each.__name__: each for each in (runyard, trackio, tensorboard, aim, mlflow)}[system]
    with opened(run, store, work == "slow") as log:
        if work in ("bulk", "slow"):
            (bulk if work == "bulk" else slow)(log)
        else:
            for step in range(LONG_STEPS.get(work, 1)):
                log({"m9": SPIKE if step == SPIKE_STEP else random.random()}, step)


if __name__ == "__main__":
    main(*sys.argv[1:])
