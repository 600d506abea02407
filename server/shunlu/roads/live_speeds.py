"""The live speeds that are in force on one map."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from shunlu_kernels.earth import Floats


@dataclass(frozen=True, eq=False)
class LiveSpeeds:
    """Lists the segments that have a live speed on some part, in ascending order."""

    segments: NDArray[np.uint32]
    measured_s: Floats
    """This is the time that the part takes. It is infinite if any of it is closed."""
    measured_share: Floats
    """This is the part's share of the segment's length."""

    @cached_property
    def has_open_roads(self) -> bool:
        return bool(np.isfinite(self.measured_s).any())
