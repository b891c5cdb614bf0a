from .optimizer import Box as Box
from .optimizer import Optimizer as Optimizer
from .optimizer import Simplex as Simplex
