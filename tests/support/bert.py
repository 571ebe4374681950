"""Small data for BERT's recipes, in the forms that it is published in."""

import json

import h5py
import numpy as np

FRUIT = ["apples", "pears", "plums", "figs"]
TEXT = "".join(f"Crate {n} holds {FRUIT[n % 4]} and is {['good', 'bad'][n % 2]}.\n" for n in range(200))
_PAIR = "index\tsentence1\tsentence2\tlabel"
_ENTAILMENT, _BINARY = ["entailment", "not_entailment"], ["1", "0"]
# The header, a row, and the labels.
_FILES = {
    "CoLA": (None, "src\t{label}\t*\t{a}", _BINARY),
    "SST-2": ("sentence\tlabel", "{a}\t{label}", _BINARY),
    "MRPC": ("\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String", "{label}\t1\t2\t{a}\t{b}", _BINARY),
    "STS-B": ("index\tgenre\tsentence1\tsentence2\tscore", "0\tnews\t{a}\t{b}\t{label}", ["4.500", "0.250"]),
    "QQP": ("id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate", "0\t\t\t{a}\t{b}\t{label}", _BINARY),
    "MNLI": ("index\tsentence1\tsentence2\tgold_label", "0\t{a}\t{b}\t{label}", ["neutral", "entailment"]),
    "QNLI": ("index\tquestion\tsentence\tlabel", "0\t{a}\t{b}\t{label}", _ENTAILMENT),
    "RTE": (_PAIR, "0\t{a}\t{b}\t{label}", _ENTAILMENT),
}


def glue_files(rows=16):
    """`{name: content}`. The label follows from whether the first text says good or bad."""
    files = {}
    for task, (header, row, labels) in _FILES.items():
        lines = [
            row.format(a=f'"Crate {n} is {["good", "bad"][n % 2]}.', b=FRUIT[n // 2 % 4], label=labels[n % 2])
            for n in range(rows)
        ]
        content = "\n".join([*filter(None, [header]), *lines, ""]).encode()
        names = ["train", "dev_matched", "dev_mismatched"] if task == "MNLI" else ["train", "dev"]
        files |= {f"{task}/{name}.tsv": content for name in names}
    return files


def squad_file(count=16):
    paragraphs = []
    for n in range(count):
        context = f"{'Crate 1 is good. ' * (n % 8)}Crate {n} holds {FRUIT[n % 4]} and is bad."
        answer = {"text": FRUIT[n % 4], "answer_start": context.index(FRUIT[n % 4])}
        question = {"id": f"q{n}", "question": "What is in it?", "answers": [answer]}
        paragraphs.append({"context": context, "qas": [question]})
    return json.dumps({"version": "1.1", "data": [{"title": "Crates", "paragraphs": paragraphs}]}).encode()


def write_nvidia_shard(path, rows=40, length=16, **changes):
    """Ids 1, 2 and 3 are [CLS], [SEP] and [MASK]. A random second sentence is made of higher ids."""
    random, is_random = np.random.RandomState(length), np.arange(rows) % 2
    ids = random.randint(10, 30, (rows, length))
    ids[:, 7:] += 100 * is_random[:, None]
    ids[:, 0], ids[:, [6, length - 3]], ids[:, length - 2 :] = 1, 2, 0
    hidden = np.pad(ids[:, [2, 8]], [(0, 0), (0, 1)])
    ids[:, [2, 8]] = 3
    columns = {
        "input_ids": ids,
        "input_mask": ids != 0,
        "segment_ids": (np.arange(length) > 6) & (ids != 0),
        "masked_lm_positions": np.tile([2, 8, 0], (rows, 1)),
        "masked_lm_ids": hidden,
        "next_sentence_labels": is_random,
    } | changes
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in columns.items():
            if values is not None:
                file.create_dataset(name, data=np.asarray(values, "i4"), compression="gzip")
    return columns
