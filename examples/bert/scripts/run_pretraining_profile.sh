#!/usr/bin/env bash
# A few steps of run_pretraining.sh under PyTorch's profiler. The trace goes to the job's Profiles tab.
set -euo pipefail
source "$(dirname "$0")/common.sh"

profile_steps=${profile_steps:-1}
export num_gpus train_steps=$((5 + profile_steps)) train_steps_phase2=0
export output_dir=${output_dir:-$lab_home/profile_log/$timestamp}

bash "$(dirname "$0")/run_pretraining.sh" --profile-steps="$profile_steps" "$@"
if [ -n "${RUNYARD_RESULTS:-}" ]; then
  mkdir -p "$RUNYARD_RESULTS/traces/$timestamp"
  cp "$output_dir"/traces/* "$RUNYARD_RESULTS/traces/$timestamp/"
fi
