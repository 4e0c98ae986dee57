"""What both modules promise about their state, in every way of running them."""

import copy
import pickle
from functools import partial

import numpy as np
import pytest

torch = pytest.importorskip("torch")
catoni = pytest.importorskip("sklearn_catoni.torch")
base = pytest.importorskip("sklearn_catoni.torch._base")
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint


class Criterion(torch.nn.Module):
    """Either module, as a function of residuals."""

    def __init__(self, inner, width=1, weighted=False):
        super().__init__()
        self.inner, self.width, self.weighted = inner, width, weighted

    def forward(self, residuals):
        if isinstance(self.inner, catoni.CatoniRisk):
            return self.inner(residuals**2)
        residuals = residuals.reshape(-1, self.width)
        weight = torch.arange(len(residuals), device=residuals.device) if self.weighted else None
        return self.inner(residuals / 10, -0.9 * residuals.detach(), weight)


MAKERS = {
    "loss": lambda: Criterion(catoni.CatoniLoss()),
    "weighted outputs": lambda: Criterion(catoni.CatoniLoss(), width=2, weighted=True),
    "risk": lambda: Criterion(catoni.CatoniRisk()),
    "quantile": lambda: Criterion(catoni.CatoniRisk("quantile")),
    "exact": lambda: Criterion(catoni.CatoniRisk(0.2, update="exact")),
    "double-weighted": lambda: Criterion(catoni.CatoniRisk(update="double_weighted")),
}


def kinds(*names):
    return pytest.mark.parametrize("make", [MAKERS[name] for name in names], ids=names)


every_kind = kinds(*MAKERS)


def batch(seed):
    return torch.tensor(np.random.default_rng(seed).standard_t(1.5, 200)).requires_grad_()


def steps(criterion, seeds=(0, 2, 4)):
    """Return values and gradients, with two calls before each backward pass."""
    results = []
    for seed in seeds:
        first, second = batch(seed), batch(seed + 1)
        value = criterion(first) + criterion(second)
        value.backward()
        results += [value.detach(), first.grad, second.grad]
    return results


def assert_same_run(run, criterion, make):
    plain = make()
    torch.testing.assert_close(steps(run), steps(plain))
    torch.testing.assert_close(criterion.state_dict(), plain.state_dict())


@every_kind
def test_state_round_trips_and_rests_in_eval_mode(make):
    criterion, restored = make(), make()
    restored.load_state_dict(criterion.state_dict())
    torch.testing.assert_close(steps(restored), steps(criterion))
    saved = criterion.state_dict()
    assert criterion.eval()(100 * batch(2)[:8]).isfinite()
    torch.testing.assert_close(criterion.half().train().state_dict(), saved, rtol=0, atol=0)
    loaded = make()
    loaded.load_state_dict(saved)
    copies = [loaded, copy.deepcopy(criterion), pickle.loads(pickle.dumps(criterion))]
    expected = steps(criterion)
    for other in copies:
        torch.testing.assert_close(steps(other), expected)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@kinds("loss", "weighted outputs", "risk", "quantile", "exact")
def test_a_distributed_checkpoint_loads_into_a_new_module(make, tmp_path):
    distributed = pytest.importorskip("torch.distributed.checkpoint")
    trained, new = make(), make()
    steps(trained)
    distributed.save(trained.state_dict(), checkpoint_id=tmp_path)
    state = new.state_dict()
    distributed.load(state, checkpoint_id=tmp_path)
    new.load_state_dict(state)
    torch.testing.assert_close(steps(new), steps(trained))


@pytest.fixture(params=["numpy", "torch"])
def namespace(request, monkeypatch):
    """Also run on the CPU the code that other devices get."""
    if request.param == "torch":
        monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)


@every_kind
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.usefixtures("namespace")
def test_a_non_finite_batch_shows_and_leaves_no_trace(make, bad):
    criterion, spared = make(), make()
    for _ in "first batch", "later one":
        residuals = batch(9)
        residuals.data[7] = bad
        value = criterion(residuals)
        value.backward()
        assert value.isnan()
        # That is how a gradient scaler knows to skip the step.
        assert not residuals.grad.isfinite().all()
        torch.testing.assert_close(steps(criterion), steps(spared))


@every_kind
def test_other_devices_get_the_same_steps(make, monkeypatch):
    expected = steps(make())
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    torch.testing.assert_close(steps(make()), expected)


@kinds("loss", "weighted outputs", "risk", "quantile", "double-weighted")
def test_steps_never_need_the_host(make, request):
    criterion = make()
    if request.node.callspec.id in ("quantile", "double-weighted"):
        criterion(batch(0))
    # The meta device holds no data, so any copy to the CPU would fail.
    for seed in 0, 1:
        residuals = batch(seed).detach().to("meta").requires_grad_()
        criterion(residuals).backward()
        assert residuals.grad.is_meta


@every_kind
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_activation_checkpointing_changes_nothing(make, use_reentrant):
    criterion = make()
    assert_same_run(partial(checkpoint, criterion, use_reentrant=use_reentrant), criterion, make)


def test_large_states_are_not_hoarded():
    memory = base.Memory(None)
    for call in range(10):
        memory.record(call, np.full(2**21, call, dtype=np.int8))
    assert [memory.recall(call, 0)[0] for call in (0, 8, 9)] == [8, 8, 9]


# The compiler itself makes an instance of autograd.Function, which PyTorch has deprecated.
@pytest.mark.filterwarnings("ignore:.*should not be instantiated:DeprecationWarning")
@kinds("loss", "weighted outputs", "risk", "quantile")
@pytest.mark.parametrize("checkpointed", ["no", "inside", "outside"])
def test_compiling_changes_nothing(make, checkpointed):
    torch.compiler.reset()
    criterion = make()
    compiled = partial(torch.compile, backend="aot_eager", fullgraph=True)

    def recomputed(function):
        return lambda residuals: checkpoint(function, residuals, use_reentrant=False)

    run = {
        "no": compiled(criterion),
        "inside": compiled(recomputed(criterion)),
        "outside": recomputed(compiled(criterion)),
    }[checkpointed]
    assert_same_run(run, criterion, make)


@kinds("loss", "weighted outputs", "risk", "quantile")
@pytest.mark.filterwarnings("ignore:.*should not be instantiated:DeprecationWarning")
def test_compilation_keeps_the_updates_of_unused_and_duplicate_calls(make):
    def run_step(criterion, residuals):
        criterion(100 * residuals)
        return criterion(residuals) + criterion(residuals)

    torch.compiler.reset()
    eager, compiled = make(), make()
    expected = run_step(eager, batch(0))
    actual = torch.compile(run_step, backend="aot_eager", fullgraph=True)(compiled, batch(0))
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(compiled.state_dict(), eager.state_dict())


@every_kind
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing_a_repeated_batch_gives_the_eager_gradient(make, use_reentrant):
    def compute_gradient(run):
        residuals = batch(0)
        sum(factor * run(residuals) for factor in (1, 2, 5)).backward()
        return residuals.grad

    checkpointed = partial(checkpoint, make(), use_reentrant=use_reentrant)
    torch.testing.assert_close(compute_gradient(checkpointed), compute_gradient(make()))


@kinds("loss", "risk")
def test_export_is_refused(make):
    with pytest.raises(NotImplementedError, match="state outside the graph"):
        torch.export.export(make().eval(), (batch(0).detach(),))
