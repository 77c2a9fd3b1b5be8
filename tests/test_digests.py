"""Trained trees stay as they are pinned. `tests/digests.py` says how to rewrite a digest."""

import pytest

from tests.boosting.modes import MODES
from tests.digests import CASES, digest_of, stored

PINNED = stored()


@pytest.mark.parametrize("case", CASES)
def test_the_trees_are_the_pinned_ones(case):
    assert digest_of(case, num_threads=1) == PINNED[case]


def test_every_digest_has_a_case():
    assert sorted(PINNED) == CASES


def test_every_mode_changes_the_trees():
    assert len({PINNED[f"binary/{mode}"] for mode in MODES}) == len(MODES)
