"""Tune a penalty for each feature of a logistic regression, on a stream where 5 features of 30 matter.

Needs the 'torch' extra, and Matplotlib. Run: python examples/feature_penalties.py
"""

import pandas as pd
import torch

from driftwise.bilevel import OBBO

FEATURES, USEFUL, FIXED = 30, 5, (-8.0, -6.0, -4.0, -2.0, 0.0)


def log_loss(params, log_penalties, data):
    return torch.nn.functional.binary_cross_entropy_with_logits(data[0] @ params, data[1])


def penalised(params, log_penalties, data):
    return log_loss(params, log_penalties, data) + (log_penalties.exp() * params.square()).sum()


def run(seed, rounds=200):
    """The log losses on new rows over the second half, and the history of the tuning."""
    torch.manual_seed(seed)
    truth = 1.2 * torch.randn(FEATURES) * (torch.arange(FEATURES) < USEFUL)
    # With lr=0 a penalty stays where it starts, so one batch tries all the fixed ones.
    fixed = OBBO(
        penalised,
        log_loss,
        params=torch.zeros(len(FIXED), FEATURES),
        hyper=torch.tensor(FIXED)[:, None],
        batch=len(FIXED),
        lr=0,
    )
    tuned = OBBO(penalised, log_loss, params=torch.zeros(FEATURES), hyper=torch.zeros(FEATURES))
    for _ in range(rounds):
        x = torch.randn(2, 100, FEATURES)
        data = list(zip(x, torch.bernoulli((x @ truth).sigmoid()), strict=True))
        tuned.step(*data)
        fixed.step(*([part.expand(len(FIXED), *part.shape) for part in pair] for pair in data))
    others = fixed.history["outer_loss"].unstack().tail(rounds // 2).mean()
    ours = tuned.history["outer_loss"].tail(rounds // 2).mean()
    return {"untuned": others.iloc[-1], "OBBO": ours, "best of five fixed": others.min()}, tuned.history


if __name__ == "__main__":
    import matplotlib.pyplot as plt

    scores, histories = zip(*map(run, range(5)), strict=True)
    table = pd.DataFrame(scores).rename_axis("seed")
    print(table.round(3), table.mean().round(3).to_string(), sep="\n")
    colours = ["tab:blue"] * USEFUL + ["silver"] * (FEATURES - USEFUL)
    histories[0].filter(like="hyper[").plot(color=colours, legend=False, ylabel="log penalty (blue: useful)")
    plt.savefig("feature_penalties.png")
