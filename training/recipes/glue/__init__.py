"""Fine-tune or evaluate an encoder on one of GLUE's tasks.

python -m training.recipes.glue --task sst2 --train-data glue/
"""
