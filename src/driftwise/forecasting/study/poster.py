"""The published figures: Table 3 of the OBBO poster, by Bohne, Rosenberg, Kazantsev and Polak."""

START, END = "2021-01-01", "2022-06-01"
SAMPLES = 440
TABLE = {
    "OBBO": {"mean": 0.661, "se": 0.055, "median": 0.205, "mad": 0.150},
    "OAGD": {"mean": 0.707, "se": 0.053, "median": 0.265, "mad": 0.209},
    "SOBOW": {"mean": 0.689, "se": 0.053, "median": 0.273, "mad": 0.215},
    "Adam": {"mean": 1.265, "se": 0.176, "median": 0.267, "mad": 0.230},
    "SGDM": {"mean": 0.872, "se": 0.078, "median": 0.401, "mad": 0.286},
}
