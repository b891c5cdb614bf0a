"""Optimisers behind one interface: `ask(time)` gives a point of the unit cube, and `tell` takes its value."""

import numpy as np

DESIGN = 5  # every rival starts with this many random points


class Tpe:
    def __init__(self, dimensions, seed):
        import optuna

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=DESIGN)
        self.study, self.dimensions = optuna.create_study(direction="maximize", sampler=sampler), dimensions

    def ask(self, time):
        self.trial = self.study.ask()
        return np.array([self.trial.suggest_float(f"x{i}", 0, 1) for i in range(self.dimensions)])

    def tell(self, point, value, time):
        self.study.tell(self.trial, value)


class Wdbo:
    """With the kernels and the loop that its README gives."""

    def __init__(self, dimensions, seed):
        import torch
        from gpytorch import settings
        from gpytorch.kernels import MaternKernel
        from wdbo_algo.optimizer import WDBOOptimizer

        torch.manual_seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        torch.set_default_dtype(torch.float64)  # its model mixes precisions otherwise, and fails
        settings.debug._set_state(False)  # these two only make it faster
        settings.lazily_evaluate_kernels._set_state(False)
        cube = np.array([[0.0, 1.0]] * dimensions)
        self.optimizer = WDBOOptimizer(cube, MaternKernel, MaternKernel, [2.5], [2.5], DESIGN)

    def ask(self, time):
        return self.optimizer.next_query(time)

    def tell(self, point, value, time):
        self.optimizer.tell(point, time, value)
        self.optimizer.clean(time)


class WindowedBotorch:
    """BoTorch's default model and log expected improvement, on the latest observations."""

    def __init__(self, dimensions, seed, window=20):
        import torch

        torch.manual_seed(seed)
        self.dimensions, self.window, self.random = dimensions, window, np.random.default_rng(seed)
        self.points, self.values = [], []

    def ask(self, time):
        import torch
        from botorch.acquisition import LogExpectedImprovement
        from botorch.fit import fit_gpytorch_mll
        from botorch.models import SingleTaskGP
        from botorch.optim import optimize_acqf
        from gpytorch.mlls import ExactMarginalLogLikelihood

        if len(self.values) < DESIGN:
            return self.random.random(self.dimensions)
        points, values = (torch.tensor(np.array(each[-self.window :])) for each in (self.points, self.values))
        model = SingleTaskGP(points, values[:, None])
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        improvement = LogExpectedImprovement(model, model.posterior(points).mean.max().detach())
        cube = torch.tensor([[0.0] * self.dimensions, [1.0] * self.dimensions], dtype=torch.float64)
        return optimize_acqf(improvement, cube, q=1, num_restarts=5, raw_samples=256)[0][0].numpy()

    def tell(self, point, value, time):
        self.points.append(point)
        self.values.append(value)
