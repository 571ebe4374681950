"""Pretrain BERT by having it predict masked tokens.

torchrun --nproc-per-node 8 -m training.recipes.masked_lm --model bert-base --train-data corpus/
"""
