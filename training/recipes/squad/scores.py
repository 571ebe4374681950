"""Exact match and F1 as SQuAD 1.1 defines them, from 0 to 100."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def scores(predictions: Sequence[str], answers: Sequence[Sequence[str]]) -> tuple[float, float]:
    """Each prediction is held against the answer that suits it best."""
    matches, overlaps = [], []
    for prediction, own in zip(predictions, answers, strict=True):
        given, right = _words(prediction), [_words(answer) for answer in own]
        matches.append(given in right)
        overlaps.append(max(_f1(given, words) for words in right))
    return 100 * fmean(matches), 100 * fmean(overlaps)


def _words(text: str) -> list[str]:
    return re.sub(r"\b(?:a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def _f1(given: list[str], right: list[str]) -> float:
    common = (Counter(given) & Counter(right)).total()
    return 2 * common / (len(given) + len(right)) if common else 0.0
