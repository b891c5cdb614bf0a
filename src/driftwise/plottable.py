"""`.plot()` for results, without the layers that compute depending on the layer that draws."""

from pkgutil import resolve_name
from typing import Any, ClassVar


class Plottable:
    """A result that names the function that draws it, as "module:function"."""

    drawn_by: ClassVar[str]

    def plot(self, *args: Any, **options: Any) -> Any:
        """Draw this result as a Plotly figure."""
        return resolve_name(self.drawn_by)(self, *args, **options)
