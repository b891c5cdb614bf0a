import json
import pickle
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

from driftwise import InputError, StateError
from driftwise.bayesopt import Box, Choice, Integer, Optimizer, Real, Simplex


def mean_loss(optimizer, loss, steps=70):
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
        mean_loss(Optimizer(domain, time_kernel=kernel, space_kernel=space_kernel, minimize=True), loss)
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


def test_a_refused_observation_is_not_kept():
    optimizer = Optimizer(Box(0, 1))
    mean_loss(optimizer, lambda x, time: x[0], steps=8)
    before = optimizer.state_dict()
    for point, value, time, message in [
        ([2.0], 1.0, None, "point of the domain"),
        ([0.1, 0.2], 1.0, None, "1 finite coordinates"),
        ([0.5], None, None, "one number"),
        ([0.5], [1.0, 2.0], None, "one number"),
        ([0.5], 1.0, np.nan, "finite number"),
        ([0.5], 1.0, "yesterday", "finite number or a timestamp"),
        ([0.5], 1.0, "2024-01-31", "must be a number, as the earlier"),
    ]:
        with pytest.raises(InputError, match=message):
            optimizer.tell(point, value, time)
    optimizer.best()
    assert optimizer.state_dict() == before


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


SPACE = {"rate": Real(1e-4, 1, log=True), "depth": Integer(1, 8), "kind": Choice(["a", "b", (1, 2)])}


def training_loss(point, step=0):
    best_rate = -3 + step / 40
    return (np.log10(point["rate"]) - best_rate) ** 2 + (point["depth"] - 6) ** 2 / 9 + (point["kind"] != "b")


def trained(steps, clock=lambda step: step, **options):
    optimizer = Optimizer(SPACE, minimize=True, **options)
    for step in range(steps):
        point = optimizer.ask(clock(step))
        optimizer.tell(point, training_loss(point, step))
    return optimizer


def test_named_parameters_keep_their_types_and_are_followed():
    optimizer = trained(60)
    best = optimizer.best()
    assert best == {"rate": pytest.approx(10**-1.5, rel=0.4), "depth": 6, "kind": "b"}
    assert [type(each) for each in best.values()] == [float, int, str]
    assert optimizer.predict(best)[0] == pytest.approx([0], abs=0.1)
    assert optimizer.history.columns.tolist() == ["time", "value", "status", "remembered", *SPACE]
    assert optimizer.path.loc[50, "rate"] > 2 * optimizer.path.loc[25, "rate"]


@pytest.mark.parametrize(
    "change",
    [
        lambda time: 300 * time,
        lambda time: time / 7000 - 5,
        lambda time: 1_700_000_000_000_000_000 + int(1000 * time),
        lambda time: pd.Timestamp("2024-03-09", tz="America/New_York") + pd.Timedelta(hours=time),
        lambda time: np.datetime64("2024-01-01") + np.timedelta64(int(time), "D"),
    ],
)
def test_the_unit_and_origin_of_time_change_no_decision(change):
    times = np.random.default_rng(0).integers(0, 9, 20).cumsum().tolist()
    plain, changed = trained(20, times.__getitem__), trained(20, lambda step: change(times[step]))
    pd.testing.assert_frame_equal(plain.history.drop(columns="time"), changed.history.drop(columns="time"))
    assert plain.best() == changed.best()


def test_a_long_pause_does_not_stop_it_from_following():
    optimizer = trained(70, lambda step: step + 1e7 * (step > 15))
    assert optimizer.history["value"].tail(15).median() < 0.1


def test_workers_get_different_points_and_may_answer_late_and_out_of_order():
    optimizer, random, running = Optimizer(Box([-5, -5], [5, 5]), minimize=True), np.random.default_rng(0), []
    for time in range(20):
        points = optimizer.ask(time, count=4)
        assert len(np.unique(points, axis=0)) == 4
        running += [(point, circling_bowl(point, time)) for point in points]
        while len(running) > 4:
            optimizer.tell(*running.pop(random.integers(len(running))))
    assert optimizer.history["time"].tolist() == np.repeat(range(20), 4).tolist()
    assert optimizer.history["status"].value_counts().to_dict() == {"done": 76, "pending": 4}
    assert circling_bowl(optimizer.best(20), 20) < 0.2


def test_a_point_that_comes_back_rounded_is_the_one_that_was_asked_for():
    optimizer = Optimizer(Box([0, 0], [1, 1]))
    first, _ = optimizer.ask("2024-01-01"), optimizer.ask("2024-01-02")
    optimizer.tell(first.round(3), 1.0)
    assert optimizer.history["status"].tolist() == ["done", "pending"]
    assert optimizer.history.loc[0, ["x0", "x1"]].tolist() == first.round(3).tolist()
    with pytest.raises(InputError, match="2024-01-01 00:00:00 has already been told"):
        optimizer.tell(first.round(3), 1.0)


def test_it_starts_near_the_middle_and_still_reaches_a_corner():
    optimizer = Optimizer(Box([0, 0, 0], 1), minimize=True)
    mean_loss(optimizer, lambda x, time: np.sum((x - [0, 1, 1]) ** 2), steps=20)
    assert optimizer.history.loc[0, ["x0", "x1", "x2"]].tolist() == pytest.approx([0.5] * 3, abs=0.25)
    assert optimizer.best() == pytest.approx([0, 1, 1], abs=0.05)


def test_a_small_space_is_used_up_before_a_pending_point_is_asked_again():
    optimizer = Optimizer({"n": Integer(1, 4)}, design=2)
    for _ in range(3):
        points = optimizer.ask(count=4)
        assert sorted(point["n"] for point in points) == [1, 2, 3, 4]
        for point in points:
            optimizer.tell(point, point["n"])


def test_a_region_that_fails_is_avoided_though_the_values_lead_into_it():
    optimizer = Optimizer(Box([0, 0], [1, 1]))
    for _ in range(60):
        x = optimizer.ask()
        optimizer.tell(x, np.nan if x[0] > 0.7 else x[0] - (x[1] - 0.5) ** 2)
    assert 0 < optimizer.history["status"].eq("failed").sum() < 15
    assert 0.55 < optimizer.best()[0] < 0.705


@pytest.mark.parametrize("accident", [np.nan, np.inf, 1e300])
def test_accidents_do_not_hide_the_optimum(accident):
    optimizer = Optimizer(Box([0, 0], [1, 1]), minimize=True)
    for step in range(40):
        x = optimizer.ask()
        optimizer.tell(x, accident if step in (2, 11) else np.sum((x - 0.3) ** 2))
    assert np.sum((optimizer.best() - 0.3) ** 2) < 0.025  # a tenth of a random point's


def test_it_goes_on_when_all_trials_fail_or_all_values_are_equal():
    optimizer = Optimizer(SPACE)
    for _ in range(8):
        optimizer.fail(optimizer.ask())
    with pytest.raises(InputError, match="at least one value"):
        optimizer.best()
    for _ in range(8):
        optimizer.tell(optimizer.ask(), 3)
    assert optimizer.predict(optimizer.best())[0] == pytest.approx([3], rel=0.05)


def test_what_has_gone_stale_is_forgotten_sooner_than_what_still_holds():
    def oldest_held(speed, seed):
        optimizer = Optimizer(Box(0, 1), window=40, seed=seed)
        for phase in np.random.default_rng(seed).normal(0, speed, 90).cumsum():
            x = optimizer.ask()
            optimizer.tell(x, np.sin(9 * x + phase))
        held = optimizer.history.query("remembered")
        assert len(held) <= 40
        return held["time"].quantile(0.1)

    still, moving = (np.mean([oldest_held(speed, seed) for seed in range(4)]) for speed in (0, 0.3))
    assert still < 20 < moving


@pytest.mark.parametrize(
    ("change", "time", "message"),
    [
        ({"rate": 2.0}, 99, r"rate must lie in Real\(low=0.0001"),
        ({"rate": "0.1"}, 99, "rate must lie in"),
        ({"depth": 2.5}, 99, "depth must be a whole number"),
        ({"depth": 9}, 99, "depth must be a whole number"),
        ({"kind": "c"}, 99, "kind must be one of"),
        ({"dept": 2}, 99, "Unknown parameter 'dept'. Did you mean 'depth'"),
        ({}, 7, "already been told"),
        ({}, None, "already been told"),
    ],
)
def test_a_wrong_or_repeated_result_is_refused_and_loses_nothing(change, time, message):
    optimizer = trained(7)
    point = optimizer.ask(7)
    optimizer.tell(point, 1.0)
    before = optimizer.state_dict()
    for value in (1.0, 2.0, np.nan):
        with pytest.raises(InputError, match=message):
            optimizer.tell(point | change, value, time)
    assert optimizer.state_dict() == before
    optimizer.tell(point, 1.0, time=8)


@pytest.mark.parametrize(
    "make", [lambda: Real(1, 1), lambda: Real(0, 1, log=True), lambda: Integer(0.5, 3), lambda: Choice("ab")]
)
def test_a_range_that_cannot_be_searched_is_refused(make):
    with pytest.raises(InputError):
        make()


def test_a_saved_or_pickled_optimiser_goes_on_exactly(tmp_path):
    def day(step):
        return pd.Timestamp("2024-01-01", tz="UTC") + pd.Timedelta(days=step // 2)

    original = trained(14, day, window=10)
    original.fail(original.ask(day(14)))
    pending = original.ask(day(15))
    original.save(tmp_path / "search.json")
    copies = [original, Optimizer.load(tmp_path / "search.json"), pickle.loads(pickle.dumps(original))]
    for each in copies:
        each.tell(each.ask(day(16)), 0.5)
        each.tell(pending, 0.7)
        each.ask(day(17))
    assert copies[0].state_dict() == copies[1].state_dict() == copies[2].state_dict()


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', '{"format": 2}'])
def test_a_file_that_is_no_optimiser_is_refused(tmp_path, text):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(StateError, match="optimiser"):
        Optimizer.load(tmp_path / "other.json")


def test_the_figure_shows_the_path_and_keeps_names_as_text():
    optimizer = Optimizer({"<b>x": Real(1, 9, log=True), "value": Choice(["<i>", None])})
    for _ in range(8):
        point = optimizer.ask()
        optimizer.tell(point, point["<b>x"])
    figure = optimizer.plot()
    assert list(figure.data[2].y) == optimizer.path["<b>x"].tolist()
    assert not any(tag in str(json.loads(figure.to_json())) for tag in ("<b>", "<i>"))


def test_choices_and_wide_integers_come_back_as_they_were_given(tmp_path):
    space = {
        "depth": Choice([None, 1, 2]),
        "rate": Choice(list(np.logspace(0, 1, 3))),
        "kind": Choice(pd.Index(["a", "b"])),
        "size": Integer(0, 2**63 - 1),
    }
    optimizer, points = Optimizer(space), []
    for _ in range(12):
        points.append(optimizer.ask())
        optimizer.tell(points[-1], points[-1]["size"] / 2**63 + (points[-1]["depth"] is None))
    optimizer.save(tmp_path / "search.json")
    assert Optimizer.load(tmp_path / "search.json").history[list(space)].to_dict("records") == points
    assert optimizer.best()["size"] == 2**63 - 1


@pytest.mark.parametrize("value", [Decimal("2.5"), Fraction(5, 2), 10**30, np.float32([[2.5]]), [2.5]])
def test_a_value_or_a_time_may_be_any_kind_of_number(value):
    optimizer = Optimizer(Box(0, 1))
    optimizer.tell([0.5], value, np.float32(3))
    assert optimizer.history.loc[0, ["time", "value"]].tolist() == [3, float(np.ravel(value)[0])]


def test_a_repeated_result_is_not_taken_for_that_of_a_later_ask():
    optimizer = Optimizer({"only": Choice(["one"])})
    point, _ = optimizer.ask(1), optimizer.ask(2)
    optimizer.tell(point, 1.0, time=1)
    with pytest.raises(InputError, match="already been told"):
        optimizer.tell(point, 1.0, time=1)
    assert optimizer.history["status"].tolist() == ["done", "pending"]


def test_the_points_of_a_batch_stay_apart_once_the_optimum_is_known():
    optimizer = Optimizer(Box([0, 0], 1), minimize=True)
    mean_loss(optimizer, lambda x, time: np.sum((x - 0.3) ** 2), steps=30)
    assert pdist(optimizer.ask(count=6), "chebyshev").min() >= 0.0099


def test_it_follows_at_a_slow_pace_after_a_first_burst():
    optimizer, losses = Optimizer(Box([-5, -5], [5, 5]), minimize=True), []
    for time in [*np.linspace(0, 0.001, 50), *range(1, 31)]:
        point = optimizer.ask(time)
        losses.append(circling_bowl(point, time))
        optimizer.tell(point, losses[-1])
    assert np.mean(losses[-15:]) < 2  # the centre's is 9


@pytest.mark.parametrize("start", [(2, 2), (3, 3), (0, 4)])
def test_a_grid_is_searched_rather_than_one_point_asked_for_again(start):
    optimizer = Optimizer({"a": Integer(0, 5), "b": Integer(0, 5)}, minimize=True)
    optimizer.tell(dict(zip("ab", start, strict=True)), sum(start))
    mean_loss(optimizer, lambda point, time: point["a"] + point["b"], steps=20)
    assert optimizer.best() == {"a": 0, "b": 0}


@pytest.mark.parametrize(
    ("phase", "added"),
    [
        pytest.param(lambda time: 25 * (time >= 40), lambda time: 0, id="a still optimum jumps"),
        pytest.param(lambda time: time, lambda time: 1000 * (time >= 40), id="the level rises"),
        pytest.param(lambda time: time, lambda time: -1000 * (time >= 40), id="the level falls"),
        pytest.param(lambda time: time, lambda time: -1e4 * (time == 40), id="one value is far too good"),
    ],
)
def test_it_recovers_from_a_shock_and_a_saved_one_does_likewise(phase, added):
    optimizer, losses = Optimizer(Box([-5, -5], [5, 5]), minimize=True), []
    for time in range(70):
        point = optimizer.ask()
        losses.append(circling_bowl(point, phase(time)))
        optimizer.tell(point, losses[-1] + added(time))
    assert np.median(losses[50:]) < 3  # the centre's is 9
    best = optimizer.best()
    assert optimizer.predict(best)[0] == pytest.approx([circling_bowl(best, phase(70)) + added(70)], abs=5)
    assert Optimizer.from_state_dict(optimizer.state_dict()).ask().tolist() == optimizer.ask().tolist()


@pytest.mark.parametrize("decimals", [1, 15])
def test_last_bits_such_as_differ_by_machine_change_no_choice(decimals):
    def asked(error):
        optimizer, rng = Optimizer(Box([-5, -5], [5, 5]), minimize=True), np.random.default_rng(0)

        def loss(x, time):
            exact = round(1 + circling_bowl(x, time) / 10 + rng.normal(0, 0.05), decimals)
            return exact * (1 + error * rng.integers(-1, 2))

        mean_loss(optimizer, loss, steps=150)
        return optimizer.history[["x0", "x1"]]

    np.testing.assert_allclose(asked(2e-16), asked(0.0), atol=1e-9)
