import kernalign as ka
import numpy as np
import pytest
import torch
from support import assert_close, dependent_samples

X, Y = dependent_samples(70)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_tensors_score_as_their_values_do(dtype, requires_grad, kernel):
    tensor = torch.tensor(X, dtype=dtype, requires_grad=requires_grad)
    values = tensor.detach().double().numpy().copy()
    precision = "float64" if dtype == torch.float64 else "float32"
    for held in tensor, tensor.T.contiguous().T, tensor.repeat_interleave(2, dim=1)[:, ::2]:
        with torch.no_grad():
            score = ka.cka(held, Y, kernel=kernel)
        assert_close(score, ka.cka(values, Y, kernel=kernel), precision)
    np.testing.assert_array_equal(tensor.detach().double().numpy(), values)


@pytest.mark.parametrize(
    "score", [ka.cka, ka.hsic, ka.kta, ka.centered_kernel_alignment, ka.kernel_target_alignment]
)
def test_a_score_does_not_pass_for_a_loss(score):
    tensor = torch.tensor(X, requires_grad=True)
    for name, pair in ("a", (2 * tensor, Y)), ("b", (Y, tensor)):
        with pytest.raises(ka.InvalidInputError, match=rf"kernalign\.torch.*{name}\.detach"):
            score(*pair, kernel="linear")
    assert score(tensor.detach(), Y, kernel="linear") == score(X, Y, kernel="linear")


def test_float32_gives_a_float32_array():
    assert ka.kernel_matrix(torch.tensor(X, dtype=torch.float32)).dtype == np.float32


def test_matrices_and_labels():
    k, labels = X @ X.T, Y.argmax(axis=1)
    tensor = torch.tensor(k, requires_grad=True)
    assert ka.cka(tensor.detach(), torch.tensor(labels)) == ka.cka(k, labels)
    np.testing.assert_array_equal(np.asarray(ka.KernelMatrix(tensor)), k)


def test_a_nan_is_located():
    tensor = torch.tensor(X, dtype=torch.bfloat16)
    tensor[3, 4] = torch.nan
    with pytest.raises(ka.InvalidInputError, match=r"row 3\b.*column 4\b"):
        ka.kernel_matrix(tensor)


@pytest.mark.parametrize(
    ("word", "convert"),
    [
        ("sparse", torch.Tensor.to_sparse),
        ("complex", torch.Tensor.cfloat),
        ("(?i)cpu", lambda tensor: tensor.to("meta")),
    ],
)
def test_unusable_tensors(word, convert):
    with pytest.raises(ka.InvalidInputError, match=word):
        ka.kernel_matrix(convert(torch.tensor(X)))
