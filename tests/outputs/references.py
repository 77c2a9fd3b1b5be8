"""The likelihoods and the concordance index, straight from their definitions."""

import numpy as np
from scipy import stats

NOISE = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


def cox_denominators(scores, label, weight, ties):
    """For each event: its time, its share of the tied events' weight, and its risk set's risk."""
    time, event, risk = label[:, 0], (label[:, 1] == 1) & (weight > 0), weight * np.exp(scores)
    for now in np.unique(time[event]):
        tied = event & (time == now)
        for earlier in range(tied.sum()):
            gone = earlier / tied.sum() if ties == "efron" else 0
            yield now, weight[tied].mean(), risk[time >= now].sum() - gone * risk[tied].sum()


def cox_loss(scores, label, weight, ties):
    terms = cox_denominators(scores, label, weight, ties)
    return sum(share * np.log(risk) for _, share, risk in terms) - weight * label[:, 1] @ scores


def aft_losses(scores, lower, upper, distribution, scale):
    noise = NOISE[distribution](scores, scale)
    with np.errstate(all="ignore"):
        a, b = np.log(lower), np.log(upper)
        between = np.where(a > scores, noise.sf(a) - noise.sf(b), noise.cdf(b) - noise.cdf(a))
        return np.where(lower == upper, a - noise.logpdf(a), -np.log(between))


def concordance(risk, lower, upper, weight):
    first = (upper[:, None] < lower) | ((upper[:, None] == lower) & (lower < upper))
    pairs = first * weight[:, None] * weight
    return (pairs * (1 + np.sign(risk[:, None] - risk)) / 2).sum() / pairs.sum()


def derivatives(loss, step=1e-3):
    """The first two, by central differences, of a function of a shift."""
    below, at, above = loss(-step), loss(0.0), loss(step)
    return (above - below) / (2 * step), (above - 2 * at + below) / step**2
