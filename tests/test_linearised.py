"""One trained network as a Predictive, against brute-force Jacobians."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from torch import nn
from torch.nn import functional
from torch.nn.utils import prune
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

from ppcnb import adapt, compare
from ppcnb.adapters import from_features, from_networks, tangent
from ppcnb.support.threads import seeded


class Custom(nn.Module):
    def __init__(self, forward, **parts):
        super().__init__()
        self.function = forward
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(context, g):
        return 3 * context.saved_tensors[0] ** 2 * g


def mlp(d=3, width=8, outputs=1):
    return nn.Sequential(
        nn.Linear(d, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, outputs)
    )


def pooled(layer, width):
    return Custom(
        lambda m, x: m.head(m.layer(x).tanh().flatten(2).mean(2)), layer=layer, head=nn.Linear(width, 1)
    )


def residual_in_place(m, x):
    h = m.a(x.mul_(2))
    h += x
    return m.b(functional.relu(m.a(h), inplace=True))


def sorted_rows(m, x):
    order = x[:, 0].argsort()
    return m.b(m.a(x[order]).tanh()[order.argsort()])


def experts(m, x):
    out, left = x.new_zeros(len(x), 1), x[:, 0] < 0
    out[left], out[~left] = m.a(x[left]), m.b(x[~left].sin())
    return out


def linear_pair():
    return {"a": nn.Linear(3, 3), "b": nn.Linear(3, 1)}


KINDS = {
    "linear": (lambda: nn.Linear(3, 1), (3,)),
    "mlp": (mlp, (3,)),
    "no bias": (lambda: nn.Sequential(nn.Linear(3, 4, bias=False), nn.Tanh(), nn.Linear(4, 1)), (3,)),
    "in place": (lambda: Custom(residual_in_place, **linear_pair()), (3,)),
    "sorted rows": (lambda: Custom(sorted_rows, **linear_pair()), (3,)),
    "experts": (lambda: Custom(experts, a=nn.Linear(3, 1), b=nn.Linear(3, 1)), (3,)),
    "tied": (lambda: Custom(lambda m, x: m.b(m.a(x).tanh() @ m.a.weight), **linear_pair()), (3,)),
    "custom autograd": (lambda: Custom(lambda m, x: m.b(Cube.apply(m.a(x))), **linear_pair()), (3,)),
    "unused layer": (lambda: Custom(lambda m, x: m.b(x), **linear_pair()), (3,)),
    "scalar": (lambda: Custom(lambda m, x: (m.k * x[:, 0]).sin(), k=nn.Parameter(torch.tensor(2.0))), (3,)),
    "normalised": (
        lambda: nn.Sequential(
            nn.utils.parametrizations.weight_norm(nn.Linear(3, 5)),
            *(nn.BatchNorm1d(5), nn.GELU(), nn.LayerNorm(5), nn.Dropout(), nn.Linear(5, 1)),
        ),
        (3,),
    ),
    "conv1d": (lambda: pooled(nn.Conv1d(2, 3, 4, padding="same"), 3), (2, 7)),
    "conv2d": (lambda: pooled(nn.Conv2d(2, 3, (3, 2), (2, 1), (1, 0), (1, 2)), 3), (2, 6, 5)),
    "few positions": (lambda: pooled(nn.Conv2d(2, 5, 3), 5), (2, 4, 4)),
    "reflected": (lambda: pooled(nn.Conv2d(1, 3, 3, padding=1, padding_mode="reflect"), 3), (1, 4, 4)),
    "conv3d": (lambda: pooled(nn.Conv3d(1, 2, 2, bias=False), 2), (1, 3, 3, 3)),
    "grouped": (lambda: pooled(nn.Conv2d(2, 4, 2, groups=2), 4), (2, 4, 4)),
    "transposed": (lambda: pooled(nn.ConvTranspose1d(2, 3, 2), 3), (2, 4)),
    "lstm": (
        lambda: Custom(
            lambda m, x: m.b(m.a(x)[0][:, -1]), a=nn.LSTM(2, 3, batch_first=True), b=nn.Linear(3, 1)
        ),
        (4, 2),
    ),
    "transformer": (lambda: pooled(nn.TransformerEncoderLayer(4, 2, 6, batch_first=True), 3), (3, 4)),
    "time first": (  # as many steps as rows to predict, so that the shape alone would mislead
        lambda: Custom(lambda m, x: m.b(m.a(x.transpose(0, 1)).tanh().mean(0)), **linear_pair()),
        (10, 3),
    ),
    "tokens": (lambda: pooled(nn.Embedding(7, 3, padding_idx=0), 4), None),
}


def case(kind, dtype=torch.float64):
    make, shape = KINDS[kind]
    with seeded(0):
        network = make().to(dtype)
        X = torch.randint(7, (34, 4)) if shape is None else torch.randn(34, *shape, dtype=dtype)
        return network, X[:10], (X[10:], torch.randn(24, dtype=dtype))


def jacobians(network, X):
    """Each module's block of the Jacobian, by plain autograd."""
    network, blocks = copy.deepcopy(network).eval(), {}
    named = {name: each for name, each in network.named_parameters() if each.requires_grad}
    rows = [
        torch.autograd.grad(network(row.clone()).sum(), list(named.values()), materialize_grads=True)
        for row in X.split(1)
    ]
    for (name, parameter), gradients in zip(named.items(), zip(*rows)):
        key = name.rpartition(".")[0], parameter.shape[:1]
        blocks.setdefault(key, []).append(torch.stack(gradients).reshape(len(X), -1))
    return [torch.cat(block, 1).numpy() for block in blocks.values()]


def exact_kernel(network, X, X_train):
    blocks = [J for J in jacobians(network, torch.cat([X, X_train])) if J.any()]
    return np.mean([J @ J.T / np.square(J[len(X) :]).sum(1).mean() for J in blocks], axis=0)


def distance_from_a_gp(p, K):
    """The relative error of p's covariance from the nearest GP posterior with the kernel c K."""
    n, noise = len(p), p.noise_var[0]

    def error(log_scale):
        prior = np.exp(log_scale) * K
        given = np.linalg.solve(prior[n:, n:] + noise * np.eye(len(K) - n), prior[n:, :n])
        return np.square(prior[:n, :n] - prior[:n, n:] @ given - p.cov()).sum() / np.square(p.cov()).sum()

    return minimize_scalar(error, bounds=(-12, 12), options={"xatol": 1e-9}).fun ** 0.5


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("kind", KINDS)
def test_a_small_network_has_the_posterior_of_its_jacobian(kind):
    network, X, train = case(kind)
    p = adapt(network, X, train=train)
    assert_allclose(p.mean, network.eval()(X.clone()).detach().flatten(), atol=1e-12)
    assert distance_from_a_gp(p, exact_kernel(network, X, train[0])) < 1e-6


@pytest.mark.parametrize("kind", ["mlp", "conv2d", "few positions", "tokens", "in place"])
def test_the_fast_way_is_taken_and_gives_the_general_ways_sketch(kind, monkeypatch):
    network, X, train = case(kind)
    with monkeypatch.context() as patch:
        patch.setattr(tangent, "row_gradients", None)
        fast = adapt(network, X, train=train, columns=6)
    monkeypatch.setattr(tangent, "ARGUMENTS", {})
    assert_allclose(adapt(network, X, train=train, columns=6).cov(), fast.cov(), atol=1e-9)


def test_a_wider_sketch_is_nearer_the_jacobian():
    _, X, train = case("mlp")
    with seeded(0):
        network = mlp(width=50).double()
    K = exact_kernel(network, X, train[0])
    narrow, wide = (distance_from_a_gp(adapt(network, X, train=train, columns=m), K) for m in (32, 1024))
    assert wide < min(0.05, narrow / 2)


def test_only_parameters_that_require_gradients_are_uncertain():
    network, X, train = case("mlp")
    network[:4].requires_grad_(False)
    p = adapt(network, X, train=train)
    assert distance_from_a_gp(p, exact_kernel(network, X, train[0])) < 1e-6
    assert np.linalg.matrix_rank(p.cov()) == 9


@pytest.mark.parametrize("kind", ["normalised", "in place", "lstm"])
def test_nothing_is_changed(kind):
    network, X, train = case(kind, torch.float32)
    before, inputs, state = copy.deepcopy(network.state_dict()), X.clone(), torch.get_rng_state()
    with torch.inference_mode():
        adapt(network, X, train=train)
    assert all(torch.equal(before[name], value) for name, value in network.state_dict().items())
    assert network.training and all(each.grad is None for each in network.parameters())
    assert torch.equal(inputs, X) and torch.equal(state, torch.get_rng_state())


def test_a_seed_gives_one_covariance_at_any_rows_in_any_form():
    network, X, (X_train, y) = case("mlp")
    options = {"columns": 40, "seed": 3}
    whole = adapt(network, X, train=(X_train, y), **options)
    assert_allclose(adapt(network, X[7:], train=(X_train, y), **options).cov(), whole[7:].cov())
    shuffled = DataLoader(TensorDataset(X_train, y), batch_size=5, shuffle=True)
    forms = [
        (X.numpy(), (X_train.tolist(), y[:, None])),
        (pd.DataFrame(X.numpy(), index=range(10, 0, -1)), (pd.DataFrame(X_train.numpy()), pd.Series(y))),
        (DataLoader(X, batch_size=3), shuffled),
        (DataLoader(TensorDataset(X, X[:, 0]), batch_size=4), (DataLoader(X_train, batch_size=7), y)),
    ]
    for points, train in forms:
        assert_allclose(adapt(network, points, train=train, **options).cov(), whole.cov(), atol=1e-9)
    assert not np.allclose(adapt(network, X, train=(X_train, y), columns=40).cov(), whole.cov())


def test_whole_numbers_are_tokens_or_amounts_as_the_network_needs():
    network, X, train = case("tokens")
    as_arrays = adapt(network, X.numpy(), train=(train[0].numpy(), train[1]))
    assert_array_equal(as_arrays.cov(), adapt(network, X, train=train).cov())
    network = case("mlp")[0]
    counts, amounts = (adapt(network, x[:, :3], train=(x[:, 1:], train[1][:10])) for x in (X, X.double()))
    assert_array_equal(counts.cov(), amounts.cov())


def test_decode_sets_the_units_and_the_noise():
    network, X, (X_train, y) = case("mlp")
    plain = adapt(network, X, train=(X_train, y))
    scaled = adapt(network, X, train=(X_train, 1e6 * y + 1e9), decode=lambda out: 1e6 * out + 1e9)
    assert_allclose(scaled.cov(noisy=True), 1e12 * plain.cov(noisy=True), rtol=1e-5)
    headed = adapt(network, X, train=(X_train, y), decode=lambda out: (out, out.exp()))
    assert_allclose(headed.noise_var, np.exp(plain.mean))
    assert_array_equal(adapt(network, X, train=(X_train, y), noise_var=np.arange(10)).noise_var, range(10))


def test_a_least_squares_line_gets_the_textbook_covariance():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(510, 3)), np.ones(510)])
    y = X @ [1, -2, 0.5, 1] + 0.3 * rng.normal(size=510)
    line = nn.Linear(4, 1, bias=False).double()
    line.weight.data[0] = torch.tensor(np.linalg.lstsq(X[10:], y[10:])[0])
    textbook = 0.09 * X[:10] @ np.linalg.inv(X[10:].T @ X[10:]) @ X[:10].T
    p = adapt(line, X[:10], train=(X[10:], y[10:]), noise_var=0.09)
    assert_allclose(p.cov(), textbook, atol=0.01 * textbook.max())
    assert_allclose(adapt(line, X[:10], train=(X[10:], y[10:])).noise_var, 0.09, rtol=0.15)


@pytest.fixture(scope="module")
def overfitted():
    with seeded(0, gradients=True):
        X = torch.randn(1200, 4)
        y = X[:, 0].sin() + X[:, 1] * X[:, 2] + 0.2 * torch.randn(1200)
        members = [nn.Sequential(nn.Linear(4, 100), nn.ReLU(), nn.Linear(100, 1)) for _ in range(2)]
        for member in members:
            optimiser = torch.optim.Adam(member.parameters(), lr=0.02)
            for _ in range(400):
                optimiser.zero_grad()
                functional.mse_loss(member(X[:100])[:, 0], y[:100]).backward()
                optimiser.step()
    return members, X[200:], y[200:].numpy(), (X[:100], y[:100]), (X[100:200], y[100:200])


@pytest.mark.parametrize("noise_var", [None, 0.04, 1e-6])
@pytest.mark.parametrize("held_out", [False, True])
def test_intervals_hold_although_the_training_residuals_are_tiny(overfitted, held_out, noise_var):
    (network, _), X, y, train, validation = overfitted
    p = adapt(network, X, train=train, validation=validation if held_out else None, noise_var=noise_var)
    low, high = p.interval()
    assert (network(train[0])[:, 0] - train[1]).std() < 0.1 * np.std(y - p.mean)
    assert np.mean((low < y) & (y < high)) > 0.9
    assert np.mean(p.var + p.noise_var) < 4 * np.mean((y - p.mean) ** 2)


def learnt(noise, steps):
    """A network that was trained on the first 100 of some rows, and those rows."""
    with seeded(0, gradients=True):
        X = torch.randn(1100, 2)
        y = (2 * X[:, 0]).sin() + X[:, 1] ** 2 / 2 + noise * torch.randn(len(X))
        network = nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 1))
        optimiser = torch.optim.Adam(network.parameters(), lr=0.01, fused=True)
        for _ in range(steps):
            optimiser.zero_grad()
            (network(X[:100])[:, 0] - y[:100]).square().mean().backward()
            optimiser.step()
    return network, X, y.numpy()


def test_intervals_hold_for_a_network_that_has_learnt_its_noise():
    network, X, y = learnt(noise=1, steps=1000)
    low, high = adapt(network, X[100:], train=(X[:100], y[:100])).interval()
    assert np.mean((low < y[100:]) & (y[100:] < high)) > 0.9


def test_inputs_in_different_units_do_not_widen_the_error_bars():
    network, X, y = learnt(noise=0.3, steps=300)
    X, network[0].weight.data = X * (units := torch.tensor([0.1, 30])), network[0].weight.data / units
    p = adapt(network, X[100:], train=(X[:100], y[:100]))
    assert 0.8 < np.mean(p.var + p.noise_var) / np.mean((y[100:] - p.mean) ** 2) < 2.5


def test_a_computed_tensor_may_be_kept_in_a_dict():
    network = copy.deepcopy(NETWORK)
    network.kept = {"last": network(POINTS)}
    assert_allclose(adapt(network, POINTS, train=TRAIN).var, adapt(NETWORK, POINTS, train=TRAIN).var)


def test_linearised_members_add_to_their_disagreement_and_score_well(overfitted):
    members, X, y, train, _ = overfitted
    draws, both = from_networks(members, X, noise_var=0.04), from_networks(members, X, train=train)
    assert_allclose(both.mean, draws.mean, atol=1e-5)
    assert both.n_draws is None and np.linalg.eigvalsh(both[:50].cov() - draws[:50].cov())[0] > 0
    table = compare({"both": both, "one": adapt(members[0], X, train=train)}, y).table
    assert (table.free_gain > 0.05).all()


NETWORK, POINTS, TRAIN = case("mlp")


def keeping(m, x):
    m.last = m.a(x)
    return m.last


def with_first_layer(change):
    network = copy.deepcopy(NETWORK)
    network[0] = change(network[0])
    return network


@pytest.mark.parametrize(
    "make",
    [
        lambda: Custom(keeping, a=NETWORK),
        lambda: with_first_layer(lambda layer: prune.identity(layer, "bias")),
        lambda: with_first_layer(lambda layer: torch.compile(layer, backend="eager")),
    ],
    ids=["keeps its output", "pruned", "compiled part"],
)
def test_wrapping_a_network_changes_nothing(make):
    plain = adapt(NETWORK, POINTS, train=TRAIN)
    assert_allclose(adapt(make(), POINTS, train=TRAIN).cov(noisy=True), plain.cov(noisy=True), atol=1e-9)


@pytest.mark.parametrize("train", [None, TRAIN])
def test_a_compiled_part_is_not_run_in_place_of_its_copy(train):
    norm = nn.BatchNorm1d(3).double()
    network = nn.Sequential(torch.compile(norm, backend="eager"), NETWORK)
    from_networks([network, NETWORK], POINTS, train=train, noise_var=1)
    assert norm.num_batches_tracked == 0


def test_a_squeezed_output_survives_a_last_batch_of_one_row():
    with seeded(0):
        network = mlp(outputs=2).double()
    options = {"train": TRAIN, "decode": lambda out: (out[:, 0], out[:, 1].exp())}
    p = adapt(Custom(lambda m, x: m.a(x).squeeze(), a=network), DataLoader(POINTS, batch_size=3), **options)
    assert_allclose(p.cov(noisy=True), adapt(network, POINTS, **options).cov(noisy=True), atol=1e-9)


@pytest.mark.parametrize("noise", [2, torch.tensor([2.0], requires_grad=True)])
def test_decode_may_give_one_noise_variance(noise):
    p = adapt(NETWORK, POINTS, train=TRAIN, decode=lambda out: (out, noise))
    assert_allclose(p.cov(noisy=True), adapt(NETWORK, POINTS, train=TRAIN, noise_var=2).cov(noisy=True))


def test_true_or_false_columns_and_counts_are_numbers():
    table = pd.DataFrame(POINTS.numpy()).astype({0: bool})
    mixed, real = (adapt(NETWORK, rows, train=TRAIN) for rows in (table, table.astype(float)))
    assert_array_equal(mixed.cov(), real.cov())
    network, X, train = case("lstm")
    counts, amounts = (adapt(network, rows, train=train) for rows in (X.long(), X.trunc()))
    assert_array_equal(counts.cov(), amounts.cov())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train": None}, "Give train="),
        ({"train": TRAIN[0]}, "must be a pair"),
        ({"train": (TRAIN[0], TRAIN[1][:20])}, "24 rows of X but 20"),
        ({"train": (TRAIN[0], np.ones(24))}, "not constant"),
        ({"train": DataLoader(TRAIN[0])}, "gives X alone"),
        ({"validation": (POINTS[:4], np.arange(4))}, "needs 10"),
        ({"X": POINTS[:, :2]}, "cannot take X"),
        ({"X": POINTS[:0]}, "X has no rows"),
        ({"X": {"a": POINTS}}, "not a dict"),
        ({"X": POINTS.index_fill(0, torch.tensor(6), np.nan)}, "NaN or infinity at row 6"),
        ({"X": DataLoader(POINTS, shuffle=True)}, "shuffle=False"),
        ({"X": DataLoader(POINTS, batch_size=4, drop_last=True)}, "drop_last=False"),
        ({"X": pd.DataFrame(POINTS)[[1, 0, 2]], "train": (pd.DataFrame(TRAIN[0]), TRAIN[1])}, "their order"),
        ({"model": mlp(outputs=2)}, "Pass decode="),
        ({"model": mlp().requires_grad_(False)}, "nothing to differentiate"),
        ({"model": Custom(lambda m, x: x.sum(1))}, "nothing to differentiate"),
        ({"decode": lambda out: out.detach()}, "nothing to differentiate"),
        ({"model": nn.Sequential(nn.BatchNorm1d(3, track_running_stats=False), mlp())}, "rest of the batch"),
        ({"model": nn.LazyLinear(1)}, "lazy layers"),
        ({"model": Custom(lambda m, x: checkpoint(m.a, x, use_reentrant=False), a=NETWORK)}, "self.training"),
        ({"model": case("tokens")[0], "train": (torch.full((24, 4), 9), TRAIN[1])}, "train.*out of range"),
        ({"X": pd.DataFrame(POINTS).astype({0: str})}, "of numbers"),
        ({"noise_var": -1}, "negative"),
        ({"columns": 0}, "columns must be"),
    ],
)
def test_bad_arguments_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        adapt(**{"model": NETWORK, "X": POINTS, "train": TRAIN} | change)


@pytest.mark.parametrize(("rows", "width"), [(200, 10), (40, 300)])
def test_a_head_on_embeddings_is_calibrated_in_any_units(rows, width):
    rng = np.random.default_rng(0)
    E = rng.normal(size=(rows + 1000, width)) / np.arange(1, width + 1) + 3
    y = E @ rng.normal(size=width) + 0.2 * rng.normal(size=len(E))
    p = from_features(E[rows:], train=(E[:rows], y[:rows]))
    low, high = p.interval()
    assert 0.88 < np.mean((low < y[rows:]) & (y[rows:] < high)) < 0.995
    moved = from_features(1e3 * E[rows:] - 7, train=(1e3 * E[:rows] - 7, 1e6 * y[:rows] + 1e9))
    assert_allclose((moved.mean - 1e9) / 1e6, p.mean, atol=1e-6)
    assert_allclose(moved.var + moved.noise_var, 1e12 * (p.var + p.noise_var), rtol=1e-5)
    noisier = y[rows:] + 3 * rng.normal(size=1000)
    assert from_features(E[:5], train=(E[:rows], y[:rows]), validation=(E[rows:], noisier)).noise_var[0] > 1


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["mlp", "conv2d", "lstm", "tokens"])
def test_a_gpu_gives_the_same_covariance(kind):
    network, X, train = case(kind)
    here = adapt(network, X, train=train, columns=20)
    assert_allclose(adapt(network.cuda(), X, train=train, columns=20).cov(), here.cov(), atol=1e-7)
