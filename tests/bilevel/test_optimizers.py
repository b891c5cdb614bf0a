import inspect
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from driftwise.bilevel import OAGD, OBBO, OPTIMIZERS, SOBOW, Box, LocalRegret, Ridge, Simplex, SmoothingSpline
from driftwise.errors import InputError, SolverError, StateError


def test_euclidean_obbo_with_a_window_of_one_is_hypergradient_descent(ridge):
    hyper = np.zeros(4)
    optimizer = OBBO(Ridge(), hyper=hyper, lr=0.7, window=1, step="euclidean")
    for seed in range(10):
        optimizer.step(*ridge.data(seed))
        hyper = hyper - 0.7 * ridge.gradient(hyper, *ridge.data(seed))
    assert optimizer.hyper == pytest.approx(hyper, rel=1e-10)


@pytest.mark.parametrize(("kind", "decay"), [(OBBO, 1.0), (SOBOW, 0.7), (OAGD, 1.0), (OAGD, 0.7)])
def test_only_oagd_evaluates_past_losses_again(ridge, kind, decay):
    weights = decay ** np.arange(3) / np.sum(decay ** np.arange(3))

    def by_hand(again):
        path = [np.zeros(4)]
        for t in range(8):
            past = [ridge.gradient(path[t if again else s], *ridge.data(s)) for s in range(t, -1, -1)[:3]]
            path.append(path[t] - 2.0 * weights[: len(past)] @ past)
        return path[-1]

    optimizer = kind(Ridge(), hyper=np.zeros(4), lr=2.0, window=3, decay=decay, step="euclidean")
    for seed in range(8):
        train, validation = ridge.data(seed)
        optimizer.step(train, validation)
        train[0][:] = np.nan  # a caller may reuse its buffers
    assert optimizer.hyper == pytest.approx(by_hand(again=kind is OAGD), rel=1e-9)
    assert optimizer.hyper != pytest.approx(by_hand(again=kind is not OAGD), rel=1e-2)


@pytest.mark.parametrize("inner_steps", [None, 20])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_optimiser_finds_the_penalty_that_a_grid_finds(ridge, name, inner_steps):
    data, grid = ridge.data(features=20), np.linspace(-6, 2, 801)
    best = grid[np.argmin([ridge.score(log, *data) for log in grid])]
    lr = {"obbo": 0.5, "sobbo": 0.5, "adam": 0.05, "sogd": 0.5}.get(name, 0.2)
    optimizer = OPTIMIZERS[name](Ridge(), hyper=1.5, lr=lr, inner_steps=inner_steps, paper=True)
    for _ in range(2000 if name == "sobbo" else 300):
        optimizer.step(*data)
    assert -6 < best < 0.5
    assert optimizer.hyper[0] == pytest.approx(best, abs=0.1 if name == "sobbo" else 0.01)


@pytest.mark.parametrize("box", [Box(), Box(-0.05, 0.05)])
def test_regret_uses_true_hypergradients_where_the_optimiser_was(ridge, box):
    regret = LocalRegret(window=4, lr=2.0)
    optimizer = OBBO(Ridge(), hyper=np.zeros(4), inner_steps=1, constraint=box, regret=regret)
    truths, total = [], []
    for seed in range(9):
        hyper = optimizer.hyper
        optimizer.step(*ridge.data(seed))
        truths.append(ridge.gradient(hyper, *ridge.data(seed)))
        moved = np.clip(hyper - 2.0 * np.sum(truths[-4:], 0) / 4, box.lower, box.upper)
        total.append(np.sum(((hyper - moved) / 2.0) ** 2))
    assert optimizer.history["regret"].to_numpy() == pytest.approx(np.cumsum(total))
    assert optimizer.regret == pytest.approx(sum(total))


def test_history_holds_the_latest_rounds(ridge):
    optimizer, seen = OBBO(Ridge(), history=3), []
    assert optimizer.history.empty
    for seed in range(7):
        hyper = optimizer.hyper[0]
        report = optimizer.step(*ridge.data(seed))
        seen.append([report.outer_loss, report.inner_loss, abs(report.hypergradient[0]), hyper])
    assert list(optimizer.history) == ["outer_loss", "inner_loss", "gradient_norm", "log_penalty"]
    assert list(optimizer.history.index) == [5, 6, 7]
    assert optimizer.history.to_numpy() == pytest.approx(np.array(seen[-3:]))


def test_a_batchs_history_is_indexed_by_round_and_problem(ridge):
    optimizer = OBBO(Ridge(), hyper=[[0.0], [1.0]])
    report = optimizer.step(*ridge.data())
    assert optimizer.history.loc[(1, 1), ["outer_loss", "log_penalty"]].tolist() == [
        report.outer_loss[1],
        1.0,
    ]


@pytest.mark.parametrize("kind", [OBBO, OAGD])
def test_memory_is_flat(ridge, kind):
    optimizer, data, sizes = kind(Ridge(), window=3), ridge.data(), []
    tracemalloc.start()
    for _ in range(3):
        for _ in range(400):
            optimizer.step(*data)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[2] - sizes[1] < 400 * 8


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_resuming_is_exact(ridge, name):
    def build():
        extra = {"batch_size": 10} if name == "sobbo" else {}
        return OPTIMIZERS[name](
            Ridge(), hyper=np.zeros(4), inner_steps=2, window=3, regret=True, history=5, **extra
        )

    whole, resumed = build(), build()
    for seed in range(12):
        if seed == 7:
            state = whole.state_dict()
        whole.step(*ridge.data(seed))
    resumed.load_state_dict(pickle.loads(pickle.dumps(state)))
    for seed in range(7, 12):
        resumed.step(*ridge.data(seed))
    np.testing.assert_equal(resumed.state_dict(), whole.state_dict())


def test_options_are_declared_as_a_strategys_are():
    assert OBBO(Ridge(), window=5.0).state_dict()["memory"].shape == (5, 1)
    for kind in OPTIMIZERS.values():
        assert all(f"\n{name}\n" in kind.__init__.__doc__ for name in inspect.signature(kind).parameters)
    with pytest.raises(InputError, match="Did you mean 'window'"):
        OBBO(Ridge(), windw=5)


def test_a_state_that_does_not_fit_is_refused():
    state = OBBO(Ridge()).state_dict()
    for other in (
        OAGD(Ridge()),
        OBBO(Ridge(), window=3),
        OBBO(Ridge(), hyper=[0, 0]),
        OBBO(Ridge(), regret=True),
    ):
        with pytest.raises(StateError):
            other.load_state_dict(state)
    with pytest.raises(StateError, match="lacks"):
        OBBO(Ridge()).load_state_dict({})


@pytest.mark.parametrize("kind", OPTIMIZERS.values())
@pytest.mark.parametrize("inner_steps", [None, 2])
@pytest.mark.parametrize(("side", "cause"), [(0, "training data"), (1, "validation data")])
def test_a_bad_round_is_named_and_changes_nothing(ridge, kind, inner_steps, side, cause):
    optimizer, data = kind(Ridge(), inner_steps=inner_steps), ridge.data()
    optimizer.step(*data)
    before = optimizer.state_dict()
    data[side][1][3] = np.nan
    with pytest.raises(SolverError, match=f"Round 2: .* not finite.*{cause}"):
        optimizer.step(*data)
    np.testing.assert_equal(optimizer.state_dict(), before)


@pytest.mark.parametrize("kind", [OBBO, SOBOW])
def test_the_inner_loop_fails_only_past_its_stable_step(ridge, kind):
    data = ridge.data()
    limit = 2 / (np.linalg.norm(data[0][0], 2) ** 2 + 2)
    stable, unstable = (kind(Ridge(), lr=1e-9, inner_lr=factor * limit) for factor in (0.99, 1.05))
    for _ in range(200):
        stable.step(*data)
    with pytest.raises(SolverError, match=r"diverges\. Lower inner_lr"):
        [unstable.step(*data) for _ in range(10)]


def test_a_batch_names_the_problem_that_failed():
    values = np.ones((4, 12))
    values[2, 3] = np.inf
    with pytest.raises(SolverError, match="Round 1: in problem 2"):
        OBBO(SmoothingSpline(), batch=4).step(values[:, :9], values[:, 9:])


@pytest.mark.parametrize("kind", OPTIMIZERS.values())
@pytest.mark.parametrize("options", [{}, {"inner_steps": 2}, {"constraint": Simplex(), "clip": 1.0}])
def test_a_zero_gradient_moves_nothing(ridge, kind, options):
    data = ridge.data()[0][0], np.zeros(30)
    optimizer = kind(Ridge(), hyper=np.full(4, 0.25), regret=True, **options)
    optimizer.step(data, data)
    assert optimizer.hyper.tolist() == [0.25] * 4
    assert optimizer.regret == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lr": -1}, "lr must"),
        ({"lr": [0.1, 0.2]}, "lr must"),
        ({"window": 0}, "window must"),
        ({"decay": 2}, "decay must"),
        ({"inner_steps": 1.5}, "inner_steps must"),
        ({"step": "adagard"}, "Did you mean 'adagrad'"),
        ({"step": "entropic"}, "above 0"),
        ({"hyper": np.nan}, "finite"),
        ({"constraint": Box(1, 2)}, "start inside"),
        ({"constraint": Box([0, 0], 2)}, "Each bound"),
        ({"constraint": (0, 1)}, "constraint must"),
        ({"constraint": Simplex()}, "simplex"),
        ({"hyper": [0, 0]}, "1 penalty or one a feature"),
        ({"batch_size": 5, "inner_lr": 0.1}, "SOBBO"),
    ],
)
def test_bad_settings_are_explained(ridge, options, message):
    with pytest.raises(InputError, match=message):
        OBBO(Ridge(), **options).step(*ridge.data())


def test_without_pytorch_closed_forms_work_and_losses_name_the_extra():
    script = """
import sys
sys.modules["torch"] = None
from driftwise.bilevel import *
OBBO(SmoothingSpline()).step([1.0, 2.0, 4.0], [5.0])
OBBO(min, max, params=[0.0], hyper=[0.0])
"""
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "needs the 'torch' extra" in error.splitlines()[-1]
