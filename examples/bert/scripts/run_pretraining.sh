#!/usr/bin/env bash
# Pretrains BERT in two phases. The defaults make a short benchmark; the comments have NVIDIA's full run.
# Arguments are passed on to the masked-lm recipe.
set -euo pipefail
source "$(dirname "$0")/common.sh"

model=${model:-bert-tiny}                                # bert-large
data_dir=${data_dir:-$([ -d /data ] && echo /data || echo python-docs)}
output_dir=${output_dir:-$lab_home/$timestamp}           # an earlier run's folder continues that run
save_checkpoint_steps=${save_checkpoint_steps:-50}       # 200

train_steps=${train_steps:-100}                          # 7038
max_seq_length=${max_seq_length:-128}
train_batch_size=${train_batch_size:-32}                 # 65536, over all processes
learning_rate=${learning_rate:-6e-3}
warmup_proportion=${warmup_proportion:-0.2843}

train_steps_phase2=${train_steps_phase2:-20}             # 1563
max_seq_length_phase2=${max_seq_length_phase2:-512}
train_batch_size_phase2=${train_batch_size_phase2:-8}    # 32768
learning_rate_phase2=${learning_rate_phase2:-4e-3}
warmup_proportion_phase2=${warmup_proportion_phase2:-0.128}

run_recipe masked_lm --model="$model" --train-data="$data_dir" --checkpoint-every="$save_checkpoint_steps" \
  --optimizer=lamb --beta2=0.999 --schedule=polynomial --max-eval-samples=512 \
  --max-steps="$train_steps" --max-length="$max_seq_length" --batch-size="$train_batch_size" \
  --learning-rate="$learning_rate" --warmup-steps="${warmup_proportion}dur" \
  --phase2-steps="$train_steps_phase2" --phase2-max-length="$max_seq_length_phase2" \
  --phase2-batch-size="$train_batch_size_phase2" --phase2-learning-rate="$learning_rate_phase2" \
  --phase2-warmup-steps="${warmup_proportion_phase2}dur" "$@"
