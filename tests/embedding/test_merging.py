"""Merging by direction, against the same weights from a full eigendecomposition."""

import numpy as np
import pytest

from hornbeam.embedding.merging import Merger, updates_per_token
from hornbeam.embedding.principal_axes import principal_axes
from hornbeam.embedding.sampling import make_sampling
from hornbeam.embedding.schedule import learning_rate
from hornbeam.embedding.settings import Settings

WORDS, SIZE = 256, 64


def vectors_with_a_common_part(random):
    """Their second moments are 4, 1 and 0.25 along three axes, and 0.01 along all others."""
    scores, _ = np.linalg.qr(
        np.column_stack([np.ones(WORDS), random.normal(size=(WORDS, SIZE - 1))])
    )
    axes, _ = np.linalg.qr(random.normal(size=(SIZE, SIZE)))
    return (scores * WORDS**0.5 * [2, 1, 0.5, *[0.1] * (SIZE - 3)] @ axes).astype(np.float32)


@pytest.mark.parametrize("rank", [0, 1, 3, SIZE])
def test_principal_axes_are_orthonormal_and_find_the_largest_moments(rank):
    random = np.random.default_rng(rank)
    scores = random.normal(size=(256, rank)) * 0.4 ** np.arange(rank)
    sample = (scores @ random.normal(size=(rank, SIZE))).astype(np.float32)
    axes, moments, rest = principal_axes(sample, SIZE)
    expected = np.linalg.eigvalsh(sample.T.astype(float) @ sample / 256)[::-1]
    assert moments[:3] == pytest.approx(expected[:3], rel=0.05, abs=1e-5)
    assert axes @ axes.T == pytest.approx(np.diag(np.sign(moments)), abs=1e-3)
    assert 0 <= rest <= 1e-3 * moments[0]


@pytest.mark.parametrize("copies", [1, 2, 8])
@pytest.mark.parametrize("exposure", [1.0, 100.0, 1e4])
def test_each_direction_is_weighted_by_its_own_curvature(copies, exposure):
    random, settings = np.random.default_rng(0), Settings(vector_size=SIZE, sg=1, sample=0)
    counts = np.full(WORDS, 100)
    sampling = make_sampling(counts, settings)
    trained = np.concatenate([vectors_with_a_common_part(random) for _ in range(2)])
    changes = random.normal(0, 0.01, trained.shape).astype(np.float32)
    changes += 0.1 * trained[::-1]  # as gradients do, they lie mostly along the partners
    updates, expected = updates_per_token(counts, settings, sampling), []
    words, targets = slice(WORDS), slice(WORDS, None)
    for rows, partners, targets_a_step in ((words, targets, 6), (targets, words, 1)):
        moments, axes = np.linalg.eigh(trained[partners].T @ trained[partners] / WORDS)
        x = updates[rows][0] * exposure * targets_a_step * 5 / 36 * moments
        expected.append(changes[rows] @ axes * np.expm1(-copies * x) / np.expm1(-x) @ axes.T)
    expected = np.concatenate(expected) / copies

    ids = np.arange(2 * WORDS)
    Merger(counts, settings, sampling).to_deltas(trained, trained - changes, ids, exposure, copies)
    assert np.linalg.norm(trained - expected) < 0.03 * np.linalg.norm(expected)


@pytest.mark.parametrize(("deterministic", "halfway"), [(False, 0.8), (True, 0.5)])
def test_the_rate_falls_from_alpha_to_min_alpha(deterministic, halfway):
    settings = Settings(alpha=0.9, min_alpha=0.1, deterministic=deterministic)
    rates = [learning_rate(settings, progress) for progress in (0, 0.5, 1)]
    assert rates == pytest.approx([0.9, halfway, 0.1])
