import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose

from sklearn_catoni import CatoniRegressor, catoni_mean

torch = pytest.importorskip("torch")
CatoniRisk = pytest.importorskip("sklearn_catoni.torch").CatoniRisk

every_update = pytest.mark.parametrize("update", ["newton", "exact", "double_weighted"])


def batch(seed, dtype=torch.float64):
    return (
        torch.tensor(np.random.default_rng(seed).standard_t(2, 40) ** 2).to(dtype).requires_grad_()
    )


@pytest.mark.parametrize("settings", [{}, {"influence": "wide"}, {"moment": 1.5, "scale": 2.0}])
def test_exact_mode_is_the_catoni_mean(settings):
    losses, risk = batch(0), CatoniRisk(0.2, update="exact", **settings)
    assert risk(losses).item() == pytest.approx(catoni_mean(losses.detach(), 0.2, **settings))
    assert torch.autograd.gradcheck(risk, losses, atol=1e-4)
    assert torch.autograd.gradcheck(CatoniRisk("quantile", update="exact"), losses)


def test_double_weighted_mode_follows_equation_5_39():
    first, risk = batch(0).detach(), CatoniRisk(0.2, scale=1.0, update="double_weighted")
    start, second = risk(first).item(), 0.9 * first
    shares = np.array([reference.phi_slope(0.2 * (loss - start)) for loss in first.numpy()])
    assert risk(second).item() == pytest.approx(
        start + shares @ (second - first).numpy() / shares.sum()
    )
    with pytest.raises(ValueError, match="same rows"):
        risk(second[:10])


def train(reduce, X, y, batch_size, n_steps):
    X, y = torch.tensor(reference.with_ones(X)), torch.tensor(y)
    theta = torch.zeros(4, dtype=X.dtype, requires_grad=True)
    optimiser, rng = torch.optim.Adam([theta]), np.random.default_rng(0)
    for step in range(n_steps):
        rows = rng.integers(len(y), size=batch_size) if batch_size else slice(None)
        optimiser.param_groups[0]["lr"] = 0.1 * (1 - step / n_steps) ** 2
        optimiser.zero_grad()
        reduce((X[rows] @ theta - y[rows]) ** 2).backward()
        optimiser.step()
    return theta.detach().numpy()


@pytest.mark.parametrize("batch_size", [1, 8, 64, None])
def test_the_quantile_rule_resists_outliers_at_any_batch_size(batch_size):
    X, y, _ = reference.draw(2000)
    y[::20] += 1000
    theta = train(CatoniRisk("quantile"), X, y, batch_size, 2500 if batch_size == 1 else 800)
    assert_allclose(theta, reference.TRUTH, atol=0.3)


def test_mini_batches_reach_the_minimum_of_the_risk():
    X, y, _ = reference.draw(2000, lambda rng, n: rng.lognormal(size=n))
    expected = reference.parameters(CatoniRegressor(0.02, scale=1.0).fit(X, y))
    assert_allclose(train(CatoniRisk(0.02, scale=1.0), X, y, 128, 1500), expected, atol=0.04)


def mean_weights(risk, draw, n_steps):
    """Return the rows of the later batches, and their weights, which average one."""
    rng, rows, weights = np.random.default_rng(0), [], []
    for _ in range(n_steps):
        losses = torch.tensor(draw(rng), dtype=torch.float32, requires_grad=True)
        risk(losses).backward()
        rows.append(losses.detach())
        weights.append(losses.grad * len(losses))
    return torch.cat(rows[n_steps // 4 :]), torch.cat(weights[n_steps // 4 :])


@pytest.mark.parametrize(
    ("update", "batch_size", "unit"),
    [("newton", 32, 1), ("newton", 256, 1e-6), ("newton", 50_000, 1e8), ("exact", 256, 1)],
)
def test_the_default_takes_one_row_in_3000_from_a_rare_class(update, batch_size, unit):
    losses, weights = mean_weights(
        CatoniRisk(update=update),
        lambda rng: unit * (rng.random(batch_size) < 0.01),
        n_steps=40 + 60_000 // batch_size,
    )
    assert weights[losses > 0].mean() == pytest.approx(1 - 100 / 3000, abs=0.012)


def test_the_default_keeps_the_total_of_rare_claims():
    losses, weights = mean_weights(
        CatoniRisk(), lambda rng: ((rng.random(256) < 0.1) * rng.lognormal(size=256)) ** 2, 800
    )
    assert 0.96 < (weights * losses.sqrt()).sum() / losses.sqrt().sum() < 1


def test_the_default_ignores_a_lone_spike():
    losses, weights = mean_weights(
        CatoniRisk(), lambda rng: np.r_[1e9, rng.normal(size=9999) ** 2], 400
    )
    assert weights[losses == 1e9].max() < 1e-6
    assert weights[losses < 1e9].min() > 0.9


@pytest.mark.parametrize("first", [0.0, 1.0, 1e12])
def test_the_default_recovers_from_equal_losses(first):
    risk = CatoniRisk()
    for _ in range(150):
        risk(torch.full((3000,), first))
    losses, weights = mean_weights(risk, lambda rng: rng.normal(size=3000) ** 2, 100)
    assert weights[losses < 4].min() > 0.95


@every_update
def test_second_derivatives_are_refused(update):
    losses = batch(0)
    value = CatoniRisk(update=update)(losses**2)
    (gradient,) = torch.autograd.grad(value, losses, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivative"):
        gradient.sum().backward()


@every_update
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_dtypes_and_shapes(update, dtype):
    risk, precise = CatoniRisk(update=update), CatoniRisk(update=update)
    for seed in 0, 1:
        losses = batch(seed, dtype)
        value = risk(losses.reshape(4, 10))
        value.backward()
        assert (value.dtype, value.shape, losses.grad.dtype) == (dtype, (), dtype)
        assert value.item() == pytest.approx(precise(losses.double()).item(), rel=0.01)


def test_refusals():
    with pytest.raises(ValueError, match="reduction"):
        CatoniRisk()(torch.tensor(1.0))
    with pytest.raises(ValueError, match="update"):
        CatoniRisk(update="fast")
    with pytest.raises(ValueError, match="'auto' or 'quantile'"):
        CatoniRisk("paper")
