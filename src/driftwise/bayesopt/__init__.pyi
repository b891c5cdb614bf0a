from .domains import Box as Box
from .domains import Simplex as Simplex
from .optimizer import Optimizer as Optimizer
