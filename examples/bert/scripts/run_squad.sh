#!/usr/bin/env bash
# Fine-tunes a checkpoint on SQuAD and evaluates it: run_squad.sh [CHECKPOINT] [flags of the squad recipe]
set -euo pipefail
source "$(dirname "$0")/common.sh"

init_checkpoint=${init_checkpoint:-google-bert/bert-base-uncased}
if [[ $# -gt 0 && $1 != -* ]]; then
  init_checkpoint=$1
  shift
fi
squad_dir=${squad_dir:-$([ -d /input/squad ] && echo /input/squad || echo rajpurkar/squad)}
output_dir=${output_dir:-$lab_home/SQuAD/$timestamp}
epochs=${epochs:-2}
max_steps=${max_steps:-}                                 # in place of epochs; 0 only evaluates
max_seq_length=${max_seq_length:-384}
doc_stride=${doc_stride:-128}
train_batch_size=${train_batch_size:-$((4 * num_gpus))}
learning_rate=${learning_rate:-3e-5}

length=--training-duration=${epochs}ep
[ -z "$max_steps" ] || length=--max-steps=$max_steps
run_recipe squad --model="$init_checkpoint" --train-data="$squad_dir" "$length" --max-length="$max_seq_length" \
  --stride="$doc_stride" --batch-size="$train_batch_size" --learning-rate="$learning_rate" "$@"
