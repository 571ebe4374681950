# runyard pretrain -f examples/pretrain.yaml --follow
# It runs on one CPU and downloads nothing. docs/recipes/pretraining.md has every key.
model: llama-tiny
train_data:
  - python-docs
save_folder: /results/saved
training_duration: 200000tok
eval:
  data_path: python-docs
  prompts:
    - The statement
