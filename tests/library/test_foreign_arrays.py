"""Other libraries' arrays, on every device."""

import numpy as np
import pytest

import preshape

BOXES = [[0, 0, 1, 1]] * 4


class Tensor:
    """As torch's behaves while it requires a gradient."""

    requires_grad = True

    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("Can't call numpy() on Tensor that requires grad")

    @property
    def __cuda_array_interface__(self):
        raise RuntimeError("Can't get __cuda_array_interface__ on Variable that requires grad")


@pytest.mark.parametrize(
    "call",
    [
        lambda tensor, device: preshape.resize(tensor, 2, device=device),
        lambda tensor, device: preshape.mirror_pad(tensor, [(1, 1)], device=device),
        lambda tensor, device: preshape.frame(tensor, 2, 1, window="hann", device=device),
        lambda tensor, device: preshape.nms(BOXES, tensor, device=device),
        lambda tensor, device: preshape.nms(BOXES, [1, 2, 3, 4], classes=tensor, device=device),
        lambda tensor, device: preshape.Recipe([preshape.Resize(2)]).batch(
            [tensor] * 2, device=device, jobs=2
        ),
    ],
    ids=["resize", "pad", "frame", "scores", "classes", "batch"],
)
def test_a_tensor_that_requires_a_gradient_is_refused(call, device):
    with pytest.raises(preshape.PreshapeError, match=r"requires a gradient.*detach"):
        call(Tensor(), device)


def test_an_array_on_several_devices_is_read_as_numpy_reads_it(device):
    class Sharded:
        def __dlpack_device__(self):
            raise BufferError("only for unsharded arrays")

        def __array__(self, dtype=None, copy=None):
            return np.array([1, 2])

    assert preshape.mirror_pad(Sharded(), [(1, 0)], device=device).tolist() == [2, 1, 2]
