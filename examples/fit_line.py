"""The smallest training script: it reports its loss and announces a checkpoint."""

import argparse
import os
from pathlib import Path

import torch

from runyard import track


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=200)
    steps = parser.parse_args().steps

    torch.manual_seed(0)
    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    for step in range(1, steps + 1):
        x = torch.randn(64, 1)
        loss = torch.nn.functional.mse_loss(model(x), 3 * x + 1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        track.log({"train/loss": loss}, step=step)

    path = Path(os.environ.get("RUNYARD_RESULTS", ".")) / "line.pt"
    torch.save(model.state_dict(), path)
    track.checkpoint(path, steps)
    print(f"y = {model.weight.item():.2f} x + {model.bias.item():.2f}")


if __name__ == "__main__":
    main()
