# runyard pipeline run -f examples/pipeline.yaml --wait
name: train-and-score
steps:
  train:
    recipe: causal-lm
    params: {model: gpt2-tiny, max_steps: 100, checkpoint_every: 50, keep_checkpoints: 0}
  score:
    for_each_checkpoint_of: train    # mounted at /input-checkpoint
    recipe: causal-lm
    params: {model: /input-checkpoint, max_steps: 0, max_eval_samples: 100}
  measure:
    after: train                     # mounted at /input/train
    command: du -sh /input/train/model
