"""python -m benchmarks.pretraining"""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import astuple
from statistics import median
from typing import Any

import torch

from benchmarks.pretraining import growth
from benchmarks.pretraining.contenders import CONTENDERS, Trial
from benchmarks.report import Row, machine, table

ON_GPU = torch.cuda.is_available()
# Each with the least that it must gain on a CPU. On a GPU none may be slower.
TRIALS = {
    "4 × 128": (Trial(4, 128, 4, 32, 512, 50) if ON_GPU else Trial(4, 128, 4, 8, 128, 6), 1.4),
    "GPT-2 small": (Trial(12, 768, 12, 16, 1024, 20) if ON_GPU else Trial(12, 768, 12, 4, 128, 2), 1.0),
    "BERT 2 × 128": (Trial(2, 128, 2, 256, 128, 50, 1) if ON_GPU else Trial(2, 128, 2, 16, 128, 6, 1), 1.4),
}
LOSS_TOLERANCE = 0.02 if ON_GPU else 1e-3
MAX_GROWTH = 1.05


def main() -> int:
    parser = argparse.ArgumentParser(description="The training loop beside transformers' Trainer.")
    parser.add_argument("--runs", type=int, default=5, help="of each side and model (5)")
    parser.add_argument("--threads", type=int, default=1, help="of each side (1)")
    parser.add_argument("--only", metavar="TEXT", default="", help="only models with this in their name")
    options = parser.parse_args()
    print(machine(), torch.cuda.get_device_name() if ON_GPU else "", flush=True)
    rows = []
    for model, (trial, gain) in TRIALS.items():
        if options.only in model:
            rounds = [
                [_run(name, trial, options.threads) for name in CONTENDERS] for _ in range(options.runs)
            ]
            rows += _compared(model, rounds, 1.0 if ON_GPU else gain)
    if not options.only:
        small, large = (growth.peak_bytes(shards) for shards in (growth.SHARDS, 10 * growth.SHARDS))
        result = f"{small / 1e6:,.0f} MB, {large / 1e6:,.0f} MB"
        rows.append(
            Row("Peak memory with 2M and 21M tokens", result, "within 5%", large > MAX_GROWTH * small)
        )
    print(f"\n{table(rows)}")
    return 1 if any(row.missed for row in rows) else 0


def _run(name: str, trial: Trial, threads: int) -> dict[str, Any]:
    command = [sys.executable, "-m", "benchmarks.pretraining.contenders", name, *map(str, astuple(trial))]
    one_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    env = os.environ | {
        "OMP_NUM_THREADS": str(threads),
        "CUDA_VISIBLE_DEVICES": one_gpu,
        "HF_HUB_OFFLINE": "1",
    }
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{name} failed:\n{done.stderr}")
    result = json.loads(done.stdout.splitlines()[-1])
    print(f"{name}: {result['speed']:,.0f} tokens/s", flush=True)
    return result


def _compared(model: str, rounds: list[list[dict[str, Any]]], gain: float) -> list[Row]:
    (speed, their_speed), (peak, their_peak) = (
        [median(run[key] for run in side) for side in zip(*rounds, strict=True)] for key in ("speed", "peak")
    )
    gap = max(
        abs(one - other)
        for ours, theirs in rounds
        for one, other in zip(ours["losses"], theirs["losses"], strict=True)
    )
    speeds = f"{speed:,.0f} against {their_speed:,.0f}: {speed / their_speed:.2f} ×"
    peaks = f"{peak / 1e6:,.0f} MB against {their_peak / 1e6:,.0f} MB"
    return [
        Row(f"{model}: tokens/s", speeds, f"at least {gain} ×", speed < gain * their_speed),
        Row(f"{model}: peak memory", peaks, "lower", peak >= their_peak),
        Row(f"{model}: largest gap in loss", f"{gap:.1e}", f"under {LOSS_TOLERANCE}", gap >= LOSS_TOLERANCE),
    ]


if __name__ == "__main__":
    sys.exit(main())
