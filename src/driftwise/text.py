"""Text from outside, made safe to show and to store."""

import re

# Control codes other than tabs and line ends, those that reverse text, and a file name's undecodable bytes.
_CONTROLS = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)"
)


def inert(text: str) -> str:
    """With control codes spelt out, so that a name or a headline from a file cannot command the terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
