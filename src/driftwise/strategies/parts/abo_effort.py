"""What ABO's window costs. The constants are fitted to runs on random walks of 1 to 3,000 assets."""

from driftwise.engine.effort import Effort

BAND = 160  # periods within reach of each other, at the prior's length scale


def window_effort(window: int, assets: int, periods: int, mixed: bool, gross: bool) -> Effort:
    most = min(window, periods)
    usual = most * (1 - most / (2 * max(periods, 1)))  # the window takes time to fill
    entries, seconds = float(most * BAND), periods * usual * (1.5e-6 + 1e-5 / assets)
    advice = "Use a shorter window."
    if gross:  # returns near 1 look constant, so the length scale grows until the blocks are full
        entries += most**2 / assets
        seconds += periods * 7e-9 * usual**3 / assets**2
    if mixed:  # the assets share one block until the mixtures have left the window
        entries += assets * (assets + most) / 7
        seconds += most * assets * min(most / 2, BAND) * (1e-9 * most + 8e-10 * assets)
        advice = "Use first=single, or a shorter window."
    return Effort(56 * entries, seconds, advice)
