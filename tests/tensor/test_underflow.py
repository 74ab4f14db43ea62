import numpy as np
import pytest
from scipy.special import logsumexp

from bnx.tensor.underflow import ExtendedTensor, UnderflowWatch, einsum


@pytest.mark.parametrize("seed", range(5))
def test_a_product_is_exact_whatever_the_range(seed):
    random = np.random.default_rng(seed)
    shapes = (2, 5, 4), (2, 4, 3)
    values = [random.normal(size=shape) * (random.random(shape) < 0.7) for shape in shapes]
    powers = [random.integers(-5000, 5000, shape) for shape in shapes]
    product = ExtendedTensor.of(values[0], powers[0]) @ ExtendedTensor.of(values[1], powers[1])

    logs, signs = logsumexp(
        (powers[0][..., None] + powers[1][:, None]) * np.log(2),
        b=values[0][..., None] * values[1][:, None],
        axis=2,
        return_sign=True,
    )
    signs = np.nan_to_num(signs)
    np.testing.assert_array_equal(np.sign(product.mantissa), signs)
    kept = signs != 0
    ours = np.log(abs(product.mantissa[kept])) + product.exponent[kept] * np.log(2)
    np.testing.assert_allclose(ours, logs[kept], atol=1e-10)


@pytest.mark.parametrize("small", [1e-100, 1e-200])
def test_underflow_is_seen_whatever_follows_it(small):
    vector = np.array([small, 1])
    with (watch := UnderflowWatch()).watching():
        einsum(vector, [0], vector, [0], [0])
        einsum(vector, [0], np.ones(2), [0], [])
    assert watch.has_seen == (small < 1e-160)
