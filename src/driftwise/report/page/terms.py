"""The research terms that pages use, in plain words."""

from driftwise.report.page.blocks import Section, TextTable

_TERMS = {
    "wealth": "What 1 became, after costs.",
    "bah, buy-and-hold": "Buy equal amounts of every asset at the start, and never trade again.",
    "hindsight": "Chosen with the whole market in view, so nobody could have traded it.",
    "bps": "Basis points: 10 bps is 0.1%.",
    "volatility": "How much returns vary: their standard deviation, at an annual rate.",
    "Sharpe, Sortino, Calmar": "Annual return over volatility, over the size of losses, and over the deepest fall.",
    "drawdown": "The share of wealth lost since its last peak.",
    "turnover": "The value bought plus the value sold, as a share of wealth. Replacing all holdings is 200%.",
    "break-even fee": "The fee at which the same trades would have ended level with the benchmark.",
    "lag": "The closes that pass between choosing a trade and making it.",
    "beta, alpha": "How far returns follow the benchmark's, and the annual return that this leaves unexplained.",
    "tracking error": "The volatility of returns less the benchmark's. Their mean over it is the information ratio.",
    "regret": "How far log wealth ended below that of the best fixed weights in hindsight (bcrp).",
    "p": "The chance of so large a lead from luck alone. Up to 0.05 counts as unlikely. "
    "Among all, it allows for every strategy or setting on this page, but not for any tried before.",
    "deflated Sharpe": "The confidence that a lead exceeds the best that luck would give in as many tries.",
    "overfitting": "How often the best on half of the data is below the median on the rest. Near 50%, ranks are noise.",
    "walk-forward": "Trading each span of time, or fold, with the setting that did best before it.",
    "seed": "The number that fixes a strategy's random draws.",
}


def terms_section() -> Section:
    return Section("Terms", [TextTable("", ["term", "meaning"], list(_TERMS.items()), words=2)])
