"""Our gradients are torch.func's to the last bit, also under its transforms."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.func import grad, jvp, vmap

from robustness.training.gradients import grad_and_value
from robustness.training.trees import flattened, map_tensors, tensors_in


def drawn(seed, *trials):
    generator = torch.Generator().manual_seed(seed)
    x = {"w": torch.randn(*trials, 4, 3, generator=generator), "unused": torch.ones(*trials, 2)}
    return x, {"v": torch.randn(*trials, 4, generator=generator)}


def penalized(transform):
    """As WGAN-GP's loss, it holds a gradient."""

    def loss(x, y):
        def critic(point):
            return torch.nn.functional.silu(x["w"] @ point) @ y["v"]

        slope, value = transform(critic)(x["w"][0].detach())
        return value + slope.square().sum(), {"seen": value * 2}

    return loss


def assert_equal(found, expected):
    assert flattened(found)[1] == flattened(expected)[1]
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@given(st.integers(0, 99), st.sampled_from([0, 1, (0,), (1,), (0, 1)]), st.booleans())
def test_they_are_torchs_alone_and_in_a_pack(seed, argnums, is_enabled):
    ours, theirs = (
        way(penalized(way), argnums, has_aux=True)
        for way in (grad_and_value, torch.func.grad_and_value)
    )
    with torch.set_grad_enabled(is_enabled):
        assert_equal(found := ours(*drawn(seed)), theirs(*drawn(seed)))
        assert_equal(vmap(ours)(*drawn(seed, 3)), vmap(theirs)(*drawn(seed, 3)))
    assert not any(tensor.requires_grad for tensor in tensors_in(found))


def test_an_optimizer_can_differentiate_them_again():
    def slope(x):
        return grad_and_value(lambda x: x.pow(3).sum())(x)[0]

    x = torch.tensor([1.0, 2.0])
    assert grad(lambda x: slope(x).sum())(x).tolist() == [6, 12]
    assert jvp(slope, (x,), (torch.ones(2),))[1].tolist() == [6, 12]


@pytest.mark.parametrize("value", [torch.tensor(3.0), torch.tensor(3)])
def test_a_constant_has_a_gradient_of_zero(value):
    x, _ = drawn(0)
    assert_equal(grad_and_value(lambda x: value)(x), (map_tensors(torch.zeros_like, x), value))


def test_other_arguments_may_be_labels_or_numbers():
    ours = grad_and_value(lambda u, at, factor: factor * u[at].sum())
    assert ours(torch.ones(3), torch.tensor([0, 0, 2]), 2.0)[0].tolist() == [4, 0, 2]


def test_the_other_player_needs_no_gradient_and_the_callers_tensors_stay_as_they_are():
    def loss(x, y):
        assert (x["w"].requires_grad, y["v"].requires_grad) == (True, False)
        y["v"].requires_grad = True
        return x["w"].sum() * y["v"].sum()

    x, y = drawn(0)
    grad_and_value(loss)(x, y)
    assert not any(tensor.requires_grad for tensor in tensors_in((x, y)))


def test_the_gradient_is_for_the_variable_and_not_for_what_a_loss_puts_in_its_place():
    def loss(x):
        x["w"] = 3 * x["w"]
        return x["w"].sum()

    assert grad_and_value(loss)({"w": torch.ones(2)})[0]["w"].tolist() == [3, 3]
