"""Draw the pictures of docs/forecasting.md. Needs Chromium, and daily prices that hold AMD in 2021."""

import argparse
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import driftwise as dw
from driftwise.forecasting.study import poster

IMAGES = Path(__file__).parents[1] / "docs" / "images"
WIDTH, HEIGHT = 760, 440


def save(figure, name):
    figure.update_layout(width=WIDTH, height=HEIGHT - 20, margin={"t": 70, "b": 50, "l": 60, "r": 10})
    with TemporaryDirectory() as folder:
        page = Path(folder) / "figure.html"
        figure.write_html(page, config={"staticPlot": True})
        options = [
            f"--screenshot={IMAGES / name}",
            f"--window-size={WIDTH},{HEIGHT}",
            f"--user-data-dir={folder}",
        ]
        command = ["chromium", "--headless", "--no-sandbox", "--hide-scrollbars", *options, page.as_uri()]
        subprocess.run(command, check=True, capture_output=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    study = dw.study(parser.parse_args().data, start=poster.START, end=poster.END)
    (amd,) = study.events.index[(study.events["asset"] == "AMD") & (study.events["known"] == "2021-11-08")]
    print(study.events.loc[amd], study.losses.loc[amd], sep="\n")
    for kind in ("windows", "forecasts", "penalties"):
        save(study.plot(kind, event=amd), f"forecasting-amd-{kind}.png")
    save(study.plot("regret"), "forecasting-regret.png")
    trend = 100 + 0.5 * np.arange(300) + np.random.default_rng(0).normal(0, 2, 300)
    save(dw.Forecaster(pd.Series(trend, name="a noisy trend"), horizon=20).plot(), "forecasting-trend.png")


if __name__ == "__main__":
    main()
