"""Array types. Compiled code takes them C-ordered and writable: any other form costs another compile."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
