"""`Thresholds`: what each cut of a score lets through, from which ROC and its kin follow."""

import numpy as np

from hornbeam.runtime.kernel import Array
from hornbeam.training.assessment.bootstrap import Bootstrap
from hornbeam.training.assessment.outcome import total


class Thresholds:
    """Rows with equal scores form a level, and level 0 has the highest. A label is from 0 to 1."""

    def __init__(self, scores: Array, label: Array, weight: Array) -> None:
        self._label, self._level = label, np.unique(-scores, return_inverse=True)[1]
        self._positives = np.bincount(self._level, label * weight)
        self._negatives = np.bincount(self._level, (1 - label) * weight)
        self.true_positives = np.cumsum(self._positives)
        self.false_positives = np.cumsum(self._negatives)

    def auc(self, bootstrap: Bootstrap) -> Array:
        """Its sample, to first order in the rows' weights, as in DeLong's method."""
        hits, alarms, label = self.true_positives, self.false_positives, self._label
        beats = 1 - (alarms - self._negatives / 2) / alarms[-1]
        beaten = (hits - self._positives / 2) / hits[-1]
        of_positives = bootstrap.sum(label * beats[self._level]) / bootstrap.sum(label)
        of_negatives = bootstrap.sum((1 - label) * beaten[self._level]) / bootstrap.sum(1 - label)
        sample: Array = np.clip(of_positives + (of_negatives - of_negatives[0]), 0, 1)
        return sample

    def average_precision(self, bootstrap: Bootstrap) -> Array:
        """Its sample, to first order: a row also moves the precision at every level after it."""
        passed = self.true_positives + self.false_positives
        passed[passed == 0] = 1
        precision, share = self.true_positives / passed, self._positives / passed
        value = np.float64(total(self._positives * precision)) / self.true_positives[-1]
        gained, lost = (np.cumsum(terms[::-1])[::-1] for terms in (share, share * precision))
        influence = self._label * (precision - value + gained)[self._level] - lost[self._level]
        moved = bootstrap.sum(influence)
        sample: Array = np.clip(value + (moved - moved[0]) / self.true_positives[-1], 0, 1)
        return sample
