"""Fine-tune an encoder to find answers in a text, evaluate one, or ask it a question.

python -m training.recipes.squad --model results/model --question "Who?" --context "It was I."
"""
