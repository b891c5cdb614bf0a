from .data.loading import load as load
from .data.market import Market as Market
from .errors import DriftwiseError as DriftwiseError
from .errors import InputError as InputError
