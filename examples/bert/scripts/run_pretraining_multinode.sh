#!/usr/bin/env bash
# run_pretraining.sh on every replica of a multi-node job, as one run.
set -euo pipefail

# fanout tells each torchrun where the others are.
launcher="fanout python -m torch.distributed.run" exec bash "$(dirname "$0")/run_pretraining.sh" "$@"
