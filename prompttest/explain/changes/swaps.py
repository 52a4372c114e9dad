"""Which traits differ by more than chance, at one level for all of them. Pure.

If both versions answer alike, swapping them within any unit changes nothing. So a trait counts if it stands
out further than the best trait of nearly all swaps does (Westfall and Young's step-down max-T).
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# Well under the promised 5%, and just enough for six units that all move one way (1 in 32).
ALPHA = 0.032
MIN_UNITS = 6
SWAPS = 1_024


def significant(differences: Floats, min_gaps: Floats) -> dict[int, float]:
    """Gives the score of each trait that differs, by its column, best first.

    `differences` has a row for each unit. A trait whose column sums to less than its `min_gaps` scores
    nothing, in the swaps as well, so that trifles do not raise the bar for the others.
    """
    gaps = np.abs(_signs(len(differences)) @ differences)
    scores = np.where(gaps >= min_gaps, gaps / np.linalg.norm(differences, axis=0), 0)
    order = np.argsort(-scores[0].round(4), kind="stable")
    scores = scores[:, order]
    # For each swap and trait: the best score among that trait and those that rank below it.
    best = np.maximum.accumulate(scores[:, ::-1], axis=1)[:, ::-1]
    # Ties count against the finding, whatever the rounding.
    p_values = np.maximum.accumulate((best >= scores[0] - 1e-4).mean(axis=0))
    return {int(order[rank]): round(float(scores[0, rank]), 3) for rank in np.flatnonzero(p_values <= ALPHA)}


def _signs(units: int) -> Floats:
    """Gives a row of 1 and -1 for each swap. The first row swaps nothing."""
    if 2 ** (units - 1) <= SWAPS:
        # All of them, but for mirror images.
        bits = np.arange(2 ** (units - 1))[:, None] >> np.arange(units) & 1
    else:
        bits = np.random.default_rng(0).integers(2, size=(SWAPS, units))
        bits[0] = 0
    return (1 - 2 * bits).astype(np.float32)
