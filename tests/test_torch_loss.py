import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy import stats

torch = pytest.importorskip("torch")
CatoniLoss = pytest.importorskip("sklearn_catoni.torch").CatoniLoss


def heavy(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).standard_t(1.3, shape))


def pulls(loss, predictions, targets, weight=None):
    """Return the gradient, scaled so that squared error gives the residuals."""
    predictions = predictions.clone().requires_grad_()
    loss(predictions, targets, weight).backward()
    return predictions.grad * predictions.numel() / 2


def settled_pulls(predictions, targets, weight=None, **settings):
    loss = CatoniLoss(**settings)
    for _ in range(20):
        loss(predictions, targets, weight)
    return pulls(loss, predictions, targets, weight)


def train(loss, X, y, batch_size=64, n_steps=400, start=0.0):
    X, y = torch.tensor(reference.with_ones(X)), torch.tensor(y)
    theta = torch.full((X.shape[1],), start, dtype=X.dtype, requires_grad=True)
    optimiser = torch.optim.Adam([theta], betas=(0.9, 0.9))
    rng = np.random.default_rng(0)
    for step in range(n_steps):
        rows = rng.integers(len(y), size=batch_size)
        optimiser.param_groups[0]["lr"] = (0.1 + start / 20) * (1 - step / n_steps) ** 3
        optimiser.zero_grad()
        loss(X[rows] @ theta, y[rows]).backward()
        optimiser.step()
    return theta.detach().numpy()


@pytest.mark.parametrize("start", [0.0, 100.0])
def test_it_is_as_accurate_as_huber_s_loss_under_heavy_tails(start):
    errors = np.zeros(2)
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(4000, 8))
        y = X.sum(axis=1) + 1 + rng.standard_t(1.3, len(X))
        for place, loss in enumerate([CatoniLoss(), torch.nn.HuberLoss()]):
            errors[place] += np.linalg.norm(train(loss, X, y, start=start) - 1)
    assert errors[0] < 1.2 * errors[1]


@pytest.mark.parametrize("share", [1, 0.1])
@pytest.mark.parametrize("batch_size", [4, 256])
def test_skewed_costs_get_the_fit_of_squared_error(share, batch_size):
    rng = np.random.default_rng(0)
    X = rng.random((4000, 1)) < 0.5
    y = (1 + X[:, 0]) * rng.lognormal(size=len(X)) * (rng.random(len(X)) < share) / share
    expected = train(torch.nn.MSELoss(), X, y, batch_size)
    assert_allclose(train(CatoniLoss(), X, y, batch_size), expected, rtol=0.02)


@pytest.mark.parametrize(("law", "low", "high"), [(stats.norm, 3, 15), (stats.t(1.3), 0.7, 2)])
@pytest.mark.parametrize("batch_size", [1, 100])
def test_the_cut_off_follows_the_tails_whatever_came_before(law, low, high, batch_size):
    loss, rng = CatoniLoss(), np.random.default_rng(0)
    if batch_size > 1:
        loss(torch.zeros(5000), torch.tensor(1000 * rng.lognormal(size=5000)).float())
    noise = law.rvs(size=(1000 + 2000 // batch_size, batch_size), random_state=rng)
    for targets in torch.tensor(noise):
        loss(0 * targets, targets)
    cutoff = pulls(loss.eval(), torch.tensor([1e6]), torch.zeros(1))
    assert low < cutoff < high


def test_gaussian_noise_gets_squared_error():
    targets = torch.tensor(np.random.default_rng(0).normal(size=5000))
    assert np.corrcoef(settled_pulls(0 * targets, targets), -targets)[0, 1] > 0.9999


@pytest.mark.parametrize(("share", "shift"), [(0.03, 0), (0.3, 0), (1, 0), (0.05, 1), (0.3, 1)])
def test_claims_in_unlike_groups_keep_each_total(share, shift):
    """The zeros of the dearest group make a lower tail, which may balance the upper one."""
    rng = np.random.default_rng(0)
    groups = rng.integers(5, size=50_000)
    sizes = rng.lognormal(size=len(groups)) * (rng.random(len(groups)) < share)
    y = np.array([0.2, 0.5, 1, 3, 10])[groups] * sizes
    totals = np.bincount(groups, y)
    for shortfall in 1, 0.9, 0.7:
        means = shortfall * totals / np.bincount(groups)
        gradient = settled_pulls(torch.tensor(means[groups] - shift), torch.tensor(y - shift))
        assert_allclose(np.bincount(groups, gradient) / totals, shortfall - 1, atol=0.05)


def test_spread_that_grows_with_the_predictions_is_not_cut():
    rng = np.random.default_rng(0)
    means = torch.tensor(rng.lognormal(size=5000))
    residuals = 0.2 * means * torch.tensor(rng.normal(size=5000))
    assert_allclose(settled_pulls(means, means - residuals), residuals, atol=1e-12)
    assert settled_pulls(0 * means, -residuals).max() < residuals.max() / 10


def test_each_output_has_its_own_units_and_shape():
    targets = torch.stack([1e-3 * heavy(2000), 1e4 * heavy(2000), heavy(2000).abs()], dim=1)
    together = settled_pulls(0 * targets, targets)
    alone = settled_pulls(0 * heavy(2000), heavy(2000))
    assert_allclose(together[:, 0], 1e-3 * alone)
    assert_allclose(together[:, 1], 1e4 * alone)
    assert_allclose(together[:, 2], -targets[:, 2])
    pooled = settled_pulls(0 * targets, targets, max_outputs=2)
    assert_allclose(pooled.flatten(), settled_pulls(0 * targets.flatten(), targets.flatten()))


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("shape", [(), (1,), (50,), (50, 1), (50, 3), (5, 2, 100)])
def test_it_has_the_interface_of_squared_error(reduction, shape):
    predictions = torch.linspace(1, 2, int(np.prod(shape))).reshape(shape)
    targets, weight = torch.zeros(shape), predictions**2
    for given in None, weight:
        losses = predictions**2 * (1 if given is None else given)
        divisor = losses.numel() if given is None else given.sum()
        expected = {"none": losses, "sum": losses.sum(), "mean": losses.sum() / divisor}
        result = CatoniLoss(reduction=reduction)(predictions, targets, given)
        torch.testing.assert_close(result, expected[reduction])


def test_weights_count_rows():
    targets = heavy(3000, 2)
    counts = torch.tensor(np.random.default_rng(0).integers(4, size=3000))
    repeated = targets.repeat_interleave(counts, dim=0)
    expected = CatoniLoss()(0 * repeated, repeated)
    assert_allclose(CatoniLoss()(0 * targets, targets, 1e-3 * counts.double()), expected)


def test_a_zero_weight_drops_its_row():
    weighted, dropped, kept = CatoniLoss(), CatoniLoss(), torch.arange(100) % 3 > 0
    for seed in range(5):
        targets, predictions = heavy(100, seed=seed), torch.zeros(100, requires_grad=True)
        value = weighted(predictions, targets.where(kept, np.nan), kept)
        value.backward()
        assert value.item() == pytest.approx(dropped(predictions[kept], targets[kept]).item())
        assert not predictions.grad[~kept].any()
        assert weighted(predictions, targets, torch.zeros(100)) == 0


def test_padding_does_not_move_the_cut_off():
    targets = heavy(1000)
    padded = torch.cat([targets, torch.zeros(3000)])
    assert_allclose(settled_pulls(0 * padded, padded)[:1000], settled_pulls(0 * targets, targets))


@pytest.mark.parametrize("shape", [(30,), (15, 2)])
def test_first_and_second_derivatives(shape):
    loss, targets = CatoniLoss(), heavy(2000, *shape[1:])
    loss(0 * targets, targets)
    inputs = heavy(*shape, seed=1).requires_grad_(), heavy(*shape, seed=2).requires_grad_()
    assert loss.eval()(*inputs) < 0.5 * torch.nn.MSELoss()(*inputs)
    assert torch.autograd.gradcheck(loss, inputs)
    assert torch.autograd.gradgradcheck(loss, inputs)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_does_not_overflow(dtype):
    targets = (1000 + heavy(200).clamp(-1e4, 1e4)).to(dtype)
    predictions = torch.zeros_like(targets, requires_grad=True)
    value = CatoniLoss().to(dtype)(predictions, targets)
    value.backward()
    assert value.item() == pytest.approx(CatoniLoss()(0 * heavy(200), targets).item(), rel=1e-4)
    assert predictions.grad.isfinite().all()


def test_refusals():
    column = torch.ones(5, 1)
    with pytest.raises(ValueError, match=r"same shape; got \(5, 1\) and \(5,\)"):
        CatoniLoss()(column, column[:, 0])
    for shape in (4,), (5, 5), (5, 1, 1):
        with pytest.raises(ValueError, match="weight"):
            CatoniLoss()(column, column, torch.ones(shape))
    with pytest.raises(ValueError, match="at least one"):
        CatoniLoss()(column[:0], column[:0])
    with pytest.raises(ValueError, match="reduction"):
        CatoniLoss(reduction="median")
    with pytest.raises(ValueError, match="max_outputs"):
        CatoniLoss(max_outputs=0)
    assert CatoniLoss()(column, 0 * column, torch.arange(5) - 1).isnan()
