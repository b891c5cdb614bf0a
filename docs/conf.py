"""The manual as a site: `make docs`."""

import re

project = "driftwise"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
myst_heading_anchors = 4
napoleon_use_ivar = True
autodoc_default_options = {"members": True, "member-order": "bysource"}
autodoc_typehints = "none"
default_role = "code"


def _as_text(app, what, name, obj, options, lines):
    """Bars and trailing underscores in docstrings are mathematics and names, not markup."""
    lines[:] = [
        line if ">>>" in line else re.sub(r"\||(?<=\w)_(?=[\s,])", r"\\\g<0>", line) for line in lines
    ]


def setup(app):
    app.connect("autodoc-process-docstring", _as_text)
