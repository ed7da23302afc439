"""GPyTorch's and BoTorch's models through `adapt`: against the libraries, and against closed forms."""

import subprocess
import sys
from pathlib import Path

import gpytorch
import numpy as np
import pytest
import torch
from gpytorch import kernels, likelihoods, settings, variational
from gpytorch.distributions import MultivariateNormal
from numpy.testing import assert_allclose, assert_array_equal

import ppcnb
from ppcnb import adapt
from ppcnb.core import posterior as conditioned
from ppcnb.support.threads import seeded

rng = np.random.default_rng(0)
X, NEW = rng.uniform(-2, 2, (30, 2)), rng.uniform(-2.5, 2.5, (12, 2))
y = np.sin(X.sum(axis=1)) + 0.1 * rng.normal(size=30)
ELL = np.log(2)  # the lengthscale that GPyTorch starts from


def rbf(a, b):
    return np.exp(-0.5 * ((a[:, None] - b) ** 2).sum(axis=2) / ELL**2)


def textbook(X, y, new, noise):
    gain = np.linalg.solve(rbf(X, X) + np.diag(np.broadcast_to(noise, len(X))), rbf(X, new)).T
    return gain @ y, rbf(new, new) - gain @ rbf(X, new)


class Exact(gpytorch.models.ExactGP):
    def __init__(self, X=X, y=y, likelihood=None, kernel=None, features=None, dtype=torch.float64):
        likelihood = likelihood or likelihoods.GaussianLikelihood()
        super().__init__(torch.tensor(X), torch.tensor(y), likelihood)
        self.kernel, self.features = kernel or kernels.RBFKernel(), features or torch.nn.Identity()
        self.level = gpytorch.means.ConstantMean()
        self.to(dtype)

    def forward(self, x):
        x = self.features(x)
        return MultivariateNormal(self.level(x), self.kernel(x))


class Sparse(gpytorch.models.ApproximateGP):
    def __init__(self, strategy=variational.VariationalStrategy, belief=None, dtype=torch.float64):
        belief = (belief or variational.CholeskyVariationalDistribution)(10)
        super().__init__(strategy(self, torch.tensor(X[:10]), belief))
        self.kernel, self.level = kernels.RBFKernel(), gpytorch.means.ConstantMean()
        self.likelihood = likelihoods.GaussianLikelihood()
        self.to(dtype)

    def forward(self, x):
        return MultivariateNormal(self.level(x), self.kernel(x))


def trained(model):
    """A few steps, which leave gradients and caches behind as real training does."""
    dtype = next(model.parameters()).dtype
    if isinstance(model, Exact):
        objective = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    else:
        objective = gpytorch.mlls.VariationalELBO(model.likelihood, model, num_data=30)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
    with seeded(0), torch.enable_grad():
        for _ in range(4):
            optimiser.zero_grad()
            (-objective(model(torch.tensor(X, dtype=dtype)), torch.tensor(y, dtype=dtype))).backward()
            optimiser.step()
    return model


def inducing(dtype=torch.float64):
    likelihood = likelihoods.GaussianLikelihood()
    kernel = kernels.InducingPointKernel(kernels.RBFKernel(), torch.tensor(X[:6] + 0.1), likelihood)
    return Exact(likelihood=likelihood, kernel=kernel, dtype=dtype)


def asked(model, new=NEW):
    with torch.no_grad(), settings.fast_computations(False, False, False):
        at = model.eval()(torch.tensor(new, dtype=next(model.parameters()).dtype))
        return at.mean.numpy(), at.covariance_matrix.numpy()


def at_801_rows():
    many = np.random.default_rng(1).uniform(-2, 2, (801, 2))
    model = Exact(many, np.sin(many.sum(axis=1)))
    model.likelihood.noise = 0.01
    exact = ppcnb.Predictive.from_moments(*textbook(many, np.sin(many.sum(axis=1)), NEW, 0.01), noise_var=0)
    with torch.no_grad():  # leaves an approximate cache, too
        theirs = model.eval()(torch.tensor(NEW)).covariance_matrix.numpy()
    assert np.abs((theirs - exact.cov()) / np.sqrt(np.outer(exact.var, exact.var))).max() > 0.01
    p = adapt(model, NEW)
    assert_allclose(p.corr(), exact.corr(), atol=1e-6)
    assert_allclose(p.mean, exact.mean, atol=1e-6)
    for name in ppcnb.adapters.__all__:
        getattr(ppcnb.adapters, name)
    assert "botorch" not in sys.modules
    assert settings.fast_computations.solves.on()


def test_801_rows_in_a_process_without_botorch():
    script = f"import runpy, sys; runpy.run_path(sys.argv[1])['{at_801_rows.__name__}']()"
    subprocess.run([sys.executable, "-c", script, str(Path(__file__))], check=True)


def test_exact_under_the_callers_approximate_settings():
    with settings.fast_pred_var(), settings.max_cholesky_size(1), settings.max_root_decomposition_size(3):
        p = adapt(Exact(), NEW)
        assert_allclose(p.cov(), textbook(X, y, NEW, p.noise_var[0])[1], atol=1e-10)
        assert settings.fast_pred_var.on()


class Rescaling(Exact):
    def __call__(self, x):
        return super().__call__(x) if self.training else super().__call__(x / 2) * 3


def deep():
    with seeded(0):
        return Exact(features=torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.BatchNorm1d(4)))


MODELS = {
    "exact": Exact,
    "deep kernel": deep,
    "sum": lambda: Exact(kernel=kernels.MaternKernel(active_dims=[1]) + kernels.LinearKernel()),
    "own call": Rescaling,
    "whitened": Sparse,
    "unwhitened": lambda: Sparse(variational.UnwhitenedVariationalStrategy),
    "mean field": lambda: Sparse(belief=variational.MeanFieldVariationalDistribution),
    "point mass": lambda: Sparse(belief=variational.DeltaVariationalDistribution),
    "unknown strategy": lambda: Sparse(type("Mine", (variational.VariationalStrategy,), {})),
}


@pytest.mark.parametrize("kept", [0, 10**6])
@pytest.mark.parametrize("name", MODELS)
def test_agrees_with_gpytorch(name, kept, monkeypatch):
    monkeypatch.setattr(conditioned, "MAX_KEPT_ENTRIES", kept)
    model = trained(MODELS[name]())
    p = adapt(model, NEW)
    mean, cov = asked(model)
    assert_allclose(p.mean, mean, atol=1e-8)
    assert_allclose(p.cov(), cov, atol=2e-6)  # GPyTorch adds its jitter to variational variances
    assert_allclose(p.cov([3], [0, 5, 7]), cov[[3]][:, [0, 5, 7]], atol=1e-8)
    assert_allclose(p.noise_var, model.likelihood.noise.item())


def test_variational_optimum_is_the_exact_posterior():
    model = trained(Sparse(variational.UnwhitenedVariationalStrategy))
    model.initialize(**{"kernel.lengthscale": ELL, "level.constant": 0.0})
    strategy, (mean, cov) = model.variational_strategy, textbook(X[:10], y[:10], X[:10], 0.1)
    strategy.inducing_points.data = torch.tensor(X[:10])
    strategy._variational_distribution.variational_mean.data = torch.tensor(mean)
    strategy._variational_distribution.chol_variational_covar.data = torch.tensor(np.linalg.cholesky(cov))
    p, (mean, cov) = adapt(model, NEW), textbook(X[:10], y[:10], NEW, 0.1)
    assert_allclose(p.mean, mean, atol=1e-4)
    assert_allclose(p.cov(), cov, atol=1e-4)


@pytest.mark.filterwarnings("ignore:Sparse invariant")
def test_grid_interpolation():
    fixed = Exact(kernel=kernels.GridInterpolationKernel(kernels.RBFKernel(), 40, grid_bounds=[(-3, 3)] * 2))
    p = adapt(fixed, NEW)
    assert_allclose(p.cov(), asked(fixed)[1], atol=1e-10)
    assert_allclose(p.cov(), textbook(X, y, NEW, p.noise_var[0])[1], atol=0.002)
    moving = adapt(Exact(kernel=kernels.GridInterpolationKernel(kernels.RBFKernel(), 40, num_dims=2)), NEW)
    assert_allclose(moving.cov([0], [4]), moving.cov()[0, 4], atol=1e-10)


def test_float32_tensor_that_is_neither_parameter_nor_buffer():
    class Rotated(Exact):
        def forward(self, x):
            return super().forward(x @ self.rotation)

    model = Rotated(dtype=torch.float32)
    model.rotation = torch.tensor([[0.6, 0.8], [-0.8, 0.6]])
    assert_allclose(adapt(model, NEW).cov(), adapt(Exact(), NEW).cov(), atol=1e-6)


def test_inducing_point_kernel_keeps_its_correlations():
    model, new = inducing(), np.vstack([NEW, [[6, 6], [6, 6.01]]])
    p, (mean, cov) = adapt(model, new), asked(model, new)
    assert_allclose(p.mean, mean, atol=1e-8)
    assert_allclose(p.var, np.diag(cov), atol=1e-8)
    assert p.corr()[-1, -2] > 0.999 and abs(cov[-1, -2]) < 0.001

    Z = model.kernel.inducing_points.detach().numpy()
    across, within = (rbf(a, Z) @ np.linalg.solve(rbf(Z, Z), rbf(Z, X)) for a in (new, X))
    np.fill_diagonal(within, 1 + p.noise_var[0])
    assert_allclose(p.cov(), rbf(new, new) - across @ np.linalg.solve(within, across.T), atol=1e-8)

    model.kernel = kernels.ScaleKernel(model.kernel)
    with pytest.raises(ValueError, match="outermost"):
        adapt(model, NEW)


@pytest.mark.parametrize("new", [NEW, X + 0.1], ids=["other count", "as many as training rows"])
def test_fixed_noise_is_never_reused(new):
    noise = np.linspace(0.01, 0.5, 30)
    model = Exact(likelihood=likelihoods.FixedNoiseGaussianLikelihood(torch.tensor(noise)))
    with pytest.raises(ValueError, match="noise_var is needed"):
        adapt(model, new)
    p = adapt(model, new, noise_var=0.2)
    assert_allclose(p.cov(noisy=True), textbook(X, y, new, noise)[1] + 0.2 * np.eye(len(new)), atol=1e-10)


def test_tiny_variances_are_not_raised_to_a_floor():
    kernel = kernels.ScaleKernel(kernels.RBFKernel())
    likelihood = likelihoods.GaussianLikelihood(noise_constraint=gpytorch.constraints.Positive())
    model = Exact(y=1e-7 * y, kernel=kernel, likelihood=likelihood)
    kernel.outputscale, likelihood.noise = torch.tensor([1e-14, 1e-15], dtype=torch.float64)
    p = adapt(model, NEW)
    assert_allclose(1e14 * p.cov(noisy=True), textbook(X, y, NEW, 0.1)[1] + 0.1 * np.eye(12), atol=1e-8)


def test_float32_models_are_solved_in_float64():
    p = adapt(Exact(dtype=torch.float32), NEW)
    rounded = X.astype(np.float32).astype(float)
    assert_allclose(p.cov(), textbook(rounded, y, NEW, p.noise_var[0])[1], atol=1e-12)


def test_float32_variational_model_keeps_the_jitter_it_was_trained_with():
    model = trained(Sparse(dtype=torch.float32))
    model.kernel.lengthscale = 5.0  # a near-singular kernel matrix, where the jitter matters
    ours, theirs = adapt(model, NEW).mean, asked(model)[0]
    assert np.abs(ours - theirs).max() < 0.1 * np.abs(asked(model.train().double())[0] - theirs).max()


def snapshot(model):
    def described(value):
        if isinstance(value, torch.Tensor):
            grad = value.grad.tolist() if value.is_leaf and value.grad is not None else None
            return id(value), value.dtype, value.tolist(), value.requires_grad, grad
        if isinstance(value, dict):
            return {key: described(each) for key, each in value.items()}
        return [described(each) for each in value] if isinstance(value, tuple | list) else id(value)

    return [described(vars(part)) for part in model.modules()]


@pytest.mark.parametrize("predicted", [False, True])
@pytest.mark.parametrize("make", [Exact, Sparse, inducing])
def test_model_and_prediction_are_independent(make, predicted):
    model = trained(make(dtype=torch.float32))
    if predicted:
        model.eval()(torch.tensor(NEW, dtype=torch.float32))
    before, random_state = snapshot(model), torch.get_rng_state()
    p = adapt(model, NEW)
    cov = p.cov()
    assert snapshot(model) == before
    assert torch.equal(torch.get_rng_state(), random_state) and torch.get_default_dtype() == torch.float32
    trained(model.train())
    assert_array_equal(p.cov(), cov)
    assert not np.allclose(adapt(model, NEW).cov(), cov)


def test_likelihood_of_a_variational_model():
    model = trained(Sparse())
    likelihood = model.likelihood
    del model.likelihood
    with pytest.raises(ValueError, match="noise_var is needed.*likelihood="):
        adapt(model, NEW)
    assert_allclose(adapt(model, NEW, likelihood=likelihood).noise_var, likelihood.noise.item())
    with pytest.raises(ValueError, match="noise_var is needed.*StudentT"):
        adapt(model, NEW, likelihood=likelihoods.StudentTLikelihood())
    with pytest.raises(ValueError, match="Bernoulli"):
        adapt(model, NEW, likelihood=likelihoods.BernoulliLikelihood(), noise_var=1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (Sparse, "not fitted"),
        (kernels.RBFKernel, "from_samples"),
        (lambda: Exact(X[:, :1]), "2 columns.* 1"),
        (lambda: Exact(kernel=kernels.RBFKernel(batch_shape=torch.Size([3]))), "several outputs"),
        (lambda: gpytorch.models.IndependentModelList(Exact(), Exact()), "model.models"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        adapt(make(), NEW)


def test_selects_among_100_000_candidates():
    many = np.random.default_rng(1).uniform(-2, 2, (100_000, 2))
    p = adapt(Exact(), many)
    picks = ppcnb.select(p, targets=range(10), q=3)
    few = np.r_[:10, picks.indices]
    dense = ppcnb.Predictive.from_moments(
        *textbook(X, y, many[few], p.noise_var[0]), noise_var=p.noise_var[0]
    )
    assert_allclose(picks.gains, ppcnb.select(dense, [10, 11, 12], range(10), q=3).gains, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:Data .* is not", "ignore:The model inputs are of type")
class TestBoTorch:
    inputs, response = torch.tensor(100 * X), torch.tensor(1e6 + 1e3 * y)[:, None]

    @pytest.fixture
    def bo(self):
        import botorch.models.transforms.outcome

        return botorch.models

    def agrees(self, model, new=100 * NEW, atol=1e-8):
        before = snapshot(model)
        p = adapt(model, new)
        assert snapshot(model) == before
        with torch.no_grad():
            for noisy in (False, True):
                theirs = model.posterior(torch.tensor(new), observation_noise=noisy)
                assert_allclose(p.mean, theirs.mean[:, 0], rtol=1e-9)
                assert_allclose(p.cov(noisy=noisy), theirs.covariance_matrix, atol=atol * p.var.max())
        assert_allclose(adapt(model, new).cov(), p.cov(), atol=1e-10 * p.var.max())  # now in eval mode
        return p

    def test_transforms_against_the_closed_form(self, bo):
        model = bo.SingleTaskGP(
            self.inputs,
            self.response,
            covar_module=kernels.RBFKernel(),
            input_transform=bo.transforms.Normalize(2),
        )
        p, noise, unit = self.agrees(model), model.likelihood.noise.item(), 1e3 * y.std(ddof=1)
        train, new = ((a - X.min(axis=0)) / np.ptp(X, axis=0) for a in (X, NEW))
        mean, cov = textbook(train, (y - y.mean()) / y.std(ddof=1), new, noise)
        assert_allclose(p.mean, 1e6 + 1e3 * y.mean() + unit * mean)
        assert_allclose(p.cov(noisy=True) / unit**2, cov + noise * np.eye(12), atol=1e-9)

    def test_a_model_that_has_found_an_outlier(self, bo):
        from botorch.models.robust_relevance_pursuit_model import RobustRelevancePursuitSingleTaskGP

        response = torch.tensor(y + 20 * (np.arange(len(y)) == 3))[:, None]
        model = RobustRelevancePursuitSingleTaskGP(torch.tensor(X), response)
        outliers = model.likelihood.noise_covar
        outliers.expand_support([3])
        outliers.raw_rho.data.fill_(0.99)
        with torch.no_grad():
            theirs = model.posterior(torch.tensor(NEW))
        p = adapt(model, NEW)
        assert_allclose(p.mean, theirs.mean[:, 0], atol=1e-8)
        assert_allclose(p.cov(), theirs.covariance_matrix, atol=1e-8)

    def test_a_model_whose_own_prediction_differs_is_refused(self, bo):
        class Shifted(bo.SingleTaskGP):
            def posterior(self, X, *arguments, **keywords):
                return super().posterior(X + 1, *arguments, **keywords)

        with pytest.raises(ValueError, match="own"):
            adapt(Shifted(torch.tensor(X), torch.tensor(y)[:, None]), NEW)

    def test_chained_and_warped_transforms(self, bo):
        t = bo.transforms
        warp = t.ChainedInputTransform(first=t.Normalize(2), second=t.Warp(2, [0]))
        twice = t.ChainedOutcomeTransform(first=t.Standardize(1), second=t.Standardize(1))
        model = bo.SingleTaskGP(self.inputs, self.response, input_transform=warp, outcome_transform=twice)
        self.agrees(model, 50 * NEW)

    def test_variational(self, bo):
        t = bo.transforms
        model = bo.SingleTaskVariationalGP(
            self.inputs,
            self.response,
            inducing_points=torch.tensor(X[:8] / 4 + 0.5),
            input_transform=t.Normalize(2),
            outcome_transform=t.Standardize(1),
        )
        with seeded(0):
            model(self.inputs)
        self.agrees(model, atol=1e-5)

    def test_tasks_standardised_separately(self, bo):
        tasks = np.arange(30) % 2
        inputs, new = torch.tensor(np.c_[X, tasks]), np.c_[NEW, tasks[:12]]
        scaling = bo.transforms.outcome.StratifiedStandardize(2, torch.tensor([0, 1]))
        response = torch.tensor(y * (1 + 99 * tasks))[:, None]
        with seeded(0):
            self.agrees(bo.MultiTaskGP(inputs, response, task_feature=2, outcome_transform=scaling), new)

    def test_noise_var_is_in_the_units_of_the_response(self, bo):
        model = bo.SingleTaskGP(self.inputs, self.response, torch.full_like(self.response, 1e4))
        with pytest.raises(ValueError, match="noise_var is needed"):
            adapt(model, NEW)
        assert_allclose(adapt(model, NEW, noise_var=1e4).noise_var, 1e4)

    def test_refusals(self, bo):
        t, data = bo.transforms, (self.inputs, self.response)
        logged = t.ChainedOutcomeTransform(first=t.Log(), second=t.Standardize(1))
        moved = t.input.InputPerturbation(torch.zeros(3, 2, dtype=torch.float64))
        two = bo.SingleTaskGP(self.inputs, self.response.repeat(1, 2))
        for model, message in [
            (bo.SingleTaskGP(*data, outcome_transform=logged), "linear"),
            (bo.SingleTaskGP(*data, input_transform=moved), "several"),
            (two, "subset_output"),
            (bo.ModelListGP(bo.SingleTaskGP(*data)), "model.models"),
        ]:
            with pytest.raises(ValueError, match=message):
                adapt(model, NEW)
        with pytest.raises(ValueError, match="does not fit"):
            adapt(bo.SingleTaskGP(*data, input_transform=t.Normalize(2)), np.ones((4, 3)))
        assert len(adapt(two.subset_output([1]), NEW)) == 12
