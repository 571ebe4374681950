# runyard glue -f examples/glue.yaml --scheme all --wait
name: tiny-bert
pretrain_hparams:
  model:
    bert:
      use_pretrained: false
      pretrained_model_name: bert-tiny    # or a hub name
  train_dataset:
    streaming_c4:
      remote: python-docs                 # or s3://bucket/c4
      max_seq_len: 64
  optimizers:
    decoupled_adamw: {lr: 1.0e-3, weight_decay: 1.0e-5}
  schedulers:
    linear_decay_with_warmup: {t_warmup: 0.06dur, alpha_f: 0.02}
  max_duration: 200ba
  train_batch_size: 16
  grad_accum: auto
  save_interval: 100ba

finetune_hparams:
  # Without these three, each task trains as long as is usual for it.
  max_duration: 50ba
  max_seq_len: 64
  parameters: {max_eval_samples: 500}
  # For the scheme finetune:
  # finetune_ckpts: [google/bert_uncased_L-2_H-128_A-2]

# GLUE comes from the hub, unless a dataset holds its folders:
# datasets: [{name: glue, mount: /glue}]
# glue_data: /glue
