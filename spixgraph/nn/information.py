"""The three losses of superpixels by mutual information (Suzuki's thesis, chapter 3)."""

import torch
from torch import Tensor


def mutual_information_loss(probabilities: Tensor, balance: float = 2.0) -> Tensor:
    r"""Low when each pixel is sure of its superpixel, and all superpixels are about the same size.

    .. math::
        L = \operatorname{mean}_p H(P_p) - \lambda H(\operatorname{mean}_p P_p)

    where H is the entropy in nats, and P_p is pixel p's distribution over the superpixels.

    Paper: Suzuki, 2020, https://arxiv.org/abs/2002.06765

    Args:
        probabilities: `[B, N, H, W]`, a softmax over N superpixels.
        balance: Lambda. Higher evens out the sizes, and so uses more of the N. With 1, the loss is minus the
            mutual information between pixels and superpixels.

    Returns:
        A scalar, the mean over the batch.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> sure_and_even = torch.eye(2).view(1, 2, 1, 2)
        >>> sg.nn.mutual_information_loss(sure_and_even, balance=1.0)  # Minus log 2.
        tensor(-0.6931)
    """
    mean = probabilities.mean((2, 3))
    per_pixel = -(probabilities * (probabilities + 1e-16).log()).mean() * probabilities.size(1)
    return per_pixel + balance * (mean * (mean + 1e-16).log()).sum(1).mean()


def smoothness_loss(probabilities: Tensor, image: Tensor, sigma: float = 8.0) -> Tensor:
    r"""Low when neighbouring pixels of like colour choose the same superpixels.

    .. math::
        L = \frac{1}{HW} \sum_{p, q} \lVert P_p - P_q \rVert_1 \exp(-\lVert I_p - I_q \rVert^2 / \sigma)

    over each pixel p and its right and lower neighbours q, for probabilities P and colours I.

    Paper: Suzuki, 2020, https://arxiv.org/abs/2002.06765

    Args:
        probabilities: `[B, N, H, W]`, a softmax over N superpixels.
        image: `[B, C, H, W]`. The default `sigma` suits channels with a standard deviation of 1.
        sigma: Lower makes a boundary cheap at weaker edges of the image.

    Returns:
        A scalar, the mean over the batch.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> split = torch.eye(2).view(1, 2, 1, 2)  # Two pixels in two superpixels.
        >>> flat, edge = torch.zeros(1, 1, 1, 2), torch.tensor([[[[0.0, 4.0]]]])
        >>> sg.nn.smoothness_loss(split, flat), sg.nn.smoothness_loss(split, edge)
        (tensor(1.), tensor(0.1353))
    """
    total = probabilities.new_zeros(())
    for axis in (2, 3):
        weight = torch.exp(-image.diff(dim=axis).square().sum(1) / sigma)
        total = total + (probabilities.diff(dim=axis).abs().sum(1) * weight).sum()
    return total / probabilities[:, 0].numel()


def image_reconstruction_loss(reconstruction: Tensor, image: Tensor) -> Tensor:
    """The mean squared error between an image and a network's copy of it.

    Asking a superpixel network for this copy too makes its features follow the image's edges.

    Paper: Suzuki, 2020, https://arxiv.org/abs/2002.06765

    Args:
        reconstruction: The copy `[B, C, H, W]`.
        image: The original, of the same shape.

    Returns:
        A scalar, the mean over all pixels and channels.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> sg.nn.image_reconstruction_loss(torch.zeros(1, 3, 2, 2), torch.full((1, 3, 2, 2), 0.5))
        tensor(0.2500)
    """
    return (reconstruction - image).square().mean()
