"""Linear probes: how well each layer's features tell the rule's state."""

from collections.abc import Sequence

import numpy as np

from lamfa_jax.auditing.subject import Subject, padded
from lamfa_jax.auditing.world_model import Place
from lamfa_jax.results.audit import Probe

MAX_FEATURES = 1_024  # A wider layer is projected at random, since the fit is cubic in its width.
_FEWEST_PREFIXES = 8
_HELD_OUT = 0.25
_SHRINKAGE = 1e-3  # Of standardised features.


def probe_layers(
    rng: np.random.Generator, subject: Subject, places: Sequence[Place]
) -> list[Probe]:
    """Each is fitted on some of the `places`, and scored on the others."""
    if not subject.teacher.has_features or len(places) < _FEWEST_PREFIXES:
        return []
    places = [places[index] for index in rng.permutation(len(places))]
    labels = subject.rule.classes[[state for _, state in places]]
    layers = subject.teacher.read_layers(*padded([word for word, _ in places]), subject.expired)
    if not layers or len(layers[0]) < len(places):
        raise TimeoutError
    cut, shuffled = int(len(places) * (1 - _HELD_OUT)), rng.permutation(labels)
    baseline = _by_lookup(np.array([word[-1] if word else -1 for word, _ in places]), labels, cut)
    probes = []
    for layer, features in enumerate(layers):
        if features.shape[1] > MAX_FEATURES:
            features = features @ rng.standard_normal((features.shape[1], MAX_FEATURES), np.float32)
        accuracy, control = (_by_discriminant(features, y, cut) for y in (labels, shuffled))
        probes.append(Probe(layer, accuracy, control, baseline, held_out=len(places) - cut))
    return probes


def _by_discriminant(features: np.ndarray, labels: np.ndarray, cut: int) -> float:
    """The accuracy after `cut` of linear discriminant analysis on the rows before it."""
    points = (features - features[:cut].mean(axis=0)) / (features[:cut].std(axis=0) + 1e-12)
    classes, index, counts = np.unique(labels[:cut], return_inverse=True, return_counts=True)
    means = np.zeros((len(classes), points.shape[1]))
    np.add.at(means, index, points[:cut] / counts[index, None])
    spread = points[:cut] - means[index]
    covariance = spread.T @ spread / cut + _SHRINKAGE * np.eye(points.shape[1])
    slopes = np.linalg.solve(covariance, means.T)
    scores = points[cut:] @ slopes - (means.T * slopes).sum(axis=0) / 2 + np.log(counts)
    return float(np.mean(classes[scores.argmax(axis=1)] == labels[cut:]))


def _by_lookup(keys: np.ndarray, labels: np.ndarray, cut: int) -> float:
    """The same for guessing each key's commonest label."""
    pairs, counts = np.unique(np.c_[keys, labels][:cut], axis=0, return_counts=True)
    guess = dict(pairs[np.argsort(counts, kind="stable")].tolist())
    return float(np.mean(np.array([guess.get(key, -1) for key in keys[cut:]]) == labels[cut:]))
