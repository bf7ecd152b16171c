"""Sentiment scores of texts. Texts are never batched, so a score cannot depend on any other text."""

import re
from collections.abc import Callable
from functools import cache, lru_cache

from tidecast.core.errors import InputError

MAX_CHARACTERS = 2000  # VADER's running time is quadratic in the text length.
SCORE_CACHE_SIZE = 200_000

SentimentScorer = Callable[[str], float]


@lru_cache(maxsize=SCORE_CACHE_SIZE)
def score_sentiment(text: str, model_name: str) -> float:
    """Score the first `MAX_CHARACTERS` of `text` from -1 (negative) to 1 (positive).

    With the `model_name` "vader", the score is VADER's compound score (Hutto and Gilbert, 2014). Any other name is a
    Hugging Face text classifier, and the score is P(positive) - P(negative).
    """
    return _load_scorer(model_name)(text[:MAX_CHARACTERS])


@cache
def _load_scorer(model_name: str) -> SentimentScorer:
    return _load_vader() if model_name == "vader" else _load_classifier(model_name)


def _load_vader() -> SentimentScorer:
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    analyzer = SentimentIntensityAnalyzer()
    return lambda text: analyzer.polarity_scores(text)["compound"]


def _load_classifier(model_name: str) -> SentimentScorer:
    try:
        from transformers import pipeline
    except ImportError:
        raise InputError(
            f"Scoring with {model_name} requires an optional dependency: pip install 'tidecast[sentiment]'",
            code="missing_dependency",
        ) from None
    try:
        classifier = pipeline(
            "text-classification", model=model_name, top_k=None, truncation=True, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(
            f"Cannot load {model_name!r}: {reason} Set `sentiment` to `vader` or a Hugging Face classifier.",
            code="sentiment_model_not_found",
        ) from None
    polarities = {label: _infer_polarity(label) for label in classifier.model.config.id2label.values()}
    if not {1, -1} <= set(polarities.values()):
        raise InputError(
            f"{model_name} has the labels {', '.join(polarities)}. "
            "Choose a classifier with positive and negative labels.",
            code="invalid_sentiment_model",
        )

    def score_text(text: str) -> float:
        [predictions] = classifier([text])
        return sum(polarities[prediction["label"]] * prediction["score"] for prediction in predictions)

    return score_text


def _infer_polarity(label: str) -> int:
    """Return 1 for a positive class label, -1 for a negative one, and 0 for any other."""
    is_positive = re.search("pos|bull", label, re.IGNORECASE) is not None
    is_negative = re.search("neg|bear", label, re.IGNORECASE) is not None
    return int(is_positive) - int(is_negative)
