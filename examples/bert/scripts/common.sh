# Read by the other scripts. Any variable can be set in front of the command, as in `num_gpus=1 SCRIPT`.

# The folder that holds `bert`: the workspace.
lab_home=${lab_home:-$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)}
timestamp=${timestamp:-$(date -u +%Y%m%d-%H%M%S)}

# Processes on each replica. Without a GPU, they run on the CPU.
num_gpus=${num_gpus:-$(python -c 'import torch; print(max(1, torch.cuda.device_count()))')}
precision=${precision:-auto}
seed=${seed:-12439}

run_recipe() {
  # torchrun would follow any error with a long report, so one process goes without it.
  local start=(python)
  if [ -n "${launcher:-}" ] || [ "$num_gpus" != 1 ]; then
    read -ra start <<< "${launcher:-python -m torch.distributed.run --standalone --local-addr=127.0.0.1}"
    start+=(--nproc-per-node="$num_gpus")
  fi
  mkdir -p "$output_dir"
  "${start[@]}" -m "training.recipes.$1" \
    --results="$output_dir" --precision="$precision" --seed="$seed" "${@:2}" 2>&1 | tee -ai "$output_dir/log.txt"
  echo "The results are in $output_dir"
}
