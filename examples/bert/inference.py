"""Answers a question about a text, with a model that was fine-tuned on SQuAD."""

import argparse
import json
import sys
import tempfile

from training.recipes.squad.program import main

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--init_checkpoint",
    default="distilbert/distilbert-base-cased-distilled-squad",
    help="A run's folder, a weights file or a hub name. Default: %(default)s",
)
parser.add_argument("--bert_model", help="The hub name or folder of its tokenizer, if it has none.")
parser.add_argument("--config_file", help="Its config, if a bare weights file needs one.")
parser.add_argument("--vocab_file", help="Not read: the tokenizer is the model's, or that of --bert_model.")
parser.add_argument("--question", required=True)
parser.add_argument("--context", required=True)

if __name__ == "__main__":
    given = parser.parse_args()
    if given.vocab_file:
        print("--vocab_file is not read, since the tokenizer brings its own.", file=sys.stderr)
    params = {"model": given.init_checkpoint, "tokenizer": given.bert_model, "config": given.config_file}
    params |= {"question": given.question, "context": given.context}
    with tempfile.TemporaryDirectory() as results:
        sys.exit(main(["--results", results, "--params", json.dumps(params)]))
