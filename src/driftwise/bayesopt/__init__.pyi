from .optimizer import Box as Box
from .optimizer import Optimizer as Optimizer
from .optimizer import Simplex as Simplex
from .spaces import Choice as Choice
from .spaces import Integer as Integer
from .spaces import Real as Real
