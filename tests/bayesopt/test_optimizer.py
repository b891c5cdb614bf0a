import numpy as np
import pytest

from driftwise import InputError
from driftwise.bayesopt import Box, Optimizer, Simplex


def mean_loss(optimizer, loss, steps=100):
    losses = []
    for time in range(steps):
        point = optimizer.ask()
        losses.append(loss(point, time))
        optimizer.tell(point, losses[-1])
    return np.mean(losses)


def circling_bowl(x, time):
    return np.sum((x - 3 * np.array([np.cos(time / 13), np.sin(time / 13)])) ** 2)


def rotating_plane(x, time):
    costs = np.cos(2 * np.pi * (time / 30 + np.arange(3) / 3))
    return x @ costs - costs.min()


@pytest.mark.parametrize("time_kernel", ["gabor", "spectral-mixture"])
@pytest.mark.parametrize(
    ("domain", "space_kernel", "loss"),
    [(Box([-5, -5], [5, 5]), "matern", circling_bowl), (Simplex(3), "linear", rotating_plane)],
)
def test_it_follows_a_moving_optimum_far_better_than_a_static_model(domain, space_kernel, loss, time_kernel):
    moving, static = (
        np.mean(
            [
                mean_loss(
                    Optimizer(
                        domain, time_kernel=kernel, space_kernel=space_kernel, minimize=True, seed=seed
                    ),
                    loss,
                )
                for seed in range(2)
            ]
        )
        for kernel in (time_kernel, "static")
    )
    assert moving < 0.6 * static


def test_it_finds_a_point_inside_the_simplex_and_predicts_in_the_objectives_units():
    centre, optimizer = np.array([0.2, 0.5, 0.3]), Optimizer(Simplex(3), minimize=True, q=1)
    mean_loss(optimizer, lambda x, time: 7 + 1000 * np.sum((x - centre) ** 2), steps=40)
    assert optimizer.best() == pytest.approx(centre, abs=0.03)
    mean, deviation = optimizer.predict([centre])
    assert abs(mean[0] - 7) < 3 * deviation[0] < 30


def test_a_linear_kernel_finds_the_best_corner_of_a_box():
    optimizer = Optimizer(Box([0, 10, -1], [1, 20, 1]), space_kernel="linear")
    mean_loss(optimizer, lambda x, time: 100 + x @ [1, -0.2, 0.5], steps=15)
    assert optimizer.best().tolist() == [1, 10, 1]


def test_asking_changes_nothing_and_a_refused_observation_is_not_kept():
    optimizer = Optimizer(Box(0, 1))
    mean_loss(optimizer, lambda x, time: x[0], steps=8)
    asked = optimizer.ask()
    for point, value, time, message in [
        ([2.0], 1.0, None, "point of the domain"),
        ([0.1, 0.2], 1.0, None, "1 finite coordinates"),
        ([0.5], np.nan, None, "must be finite"),
        ([0.5], None, None, "one number"),
        ([0.5], [1.0, 2.0], None, "one number"),
        ([0.5], 1.0, 3, "cannot go back"),
        ([0.5], 1.0, 8.5, "whole number"),
    ]:
        with pytest.raises(InputError, match=message):
            optimizer.tell(point, value, time)
    assert optimizer.ask() == asked


def test_an_objective_of_one_coordinate_may_return_an_array():
    optimizer = Optimizer(Box(0, 1), minimize=True)
    for _ in range(20):
        point = optimizer.ask()
        optimizer.tell(point, (point - 0.3) ** 2)
    assert optimizer.best() == pytest.approx([0.3], abs=0.03)


def test_bad_settings_are_named():
    with pytest.raises(InputError, match="one of gabor, spectral-mixture, static"):
        Optimizer(Simplex(2), time_kernel="rbf")
    with pytest.raises(InputError, match="each low below its high"):
        Optimizer(Box([0, 1], [1, 1]))
