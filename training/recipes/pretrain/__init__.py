"""Pretrain a language model on a streamed mix of data.

torchrun --nproc-per-node 2 -m training.recipes.pretrain --model llama-160m --train-data s3://corpus/web
"""
