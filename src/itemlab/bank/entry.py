"""`Entry`: what a bank knows of one item."""

from dataclasses import dataclass

import numpy as np

from itemlab.core.arrays import Floats
from itemlab.irt.kernels.curves import ADJACENT


@dataclass(frozen=True, slots=True)
class Entry:
    """A calibrated item, or a testlet calibrated as its sum. Its predictor: `slope theta + specific z + intercept`."""

    name: str
    testlet: str | None
    operational: bool
    weight: float  # in the raw score
    scores: tuple[int, ...]
    steps: tuple[int, ...]
    family: int
    slope: float
    specific: float  # on the testlet's standard normal effect, whatever the model's form
    intercepts: tuple[float, ...]
    guessing: float
    parts: tuple[str, ...]  # the items that are summed, or this one
    extreme: str | None = None  # if all had its "lowest" or "highest" score, so that its parameters are a convention

    @property
    def difficulties(self) -> Floats:
        """Its steps or thresholds."""
        if self.family == ADJACENT:
            return -np.diff([0, *self.intercepts]) / np.diff(self.steps) / self.slope
        return -np.array(self.intercepts) / self.slope
