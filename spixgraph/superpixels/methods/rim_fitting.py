"""Fitting the network of `rim` to one image."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from spixgraph.core.arrays import as_count, as_number
from spixgraph.core.resize import WORKING_PIXELS
from spixgraph.models.hardware import has_bfloat16, pick_device
from spixgraph.models.rim_net import RIMNet
from spixgraph.nn.information import image_reconstruction_loss, mutual_information_loss, smoothness_loss


class _Preset(NamedTuple):
    widths: tuple[int, ...]
    stages: tuple[tuple[int, int], ...]  # The pixels that the image is scaled to, and the steps there.


_PRESETS = {
    "quick": _Preset((16, 32), ((9600, 200), (38400, 20))),
    "thesis": _Preset((32, 64, 128, 256), ((WORKING_PIXELS, 500),)),
}


class Fitted(NamedTuple):
    network: RIMNet
    hidden: Tensor  # At the image's size, or the working size if that is smaller.

    @torch.no_grad()
    def labels(self) -> np.ndarray:
        """A few clusters at a time, so that memory does not grow with their number."""
        best, labels = torch.full_like(self.hidden[0, 0], -torch.inf), torch.zeros_like(self.hidden[0, 0]).long()
        for start in range(0, len(self.network.scale), 64):
            value, index = self.network.logits(self.hidden, slice(start, start + 64))[0].max(0)
            best, labels = best.maximum(value), labels.where(value <= best, index + start)
        return labels.numpy(force=True)

    @torch.no_grad()
    def probabilities(self, size: Sequence[int]) -> Tensor:
        return functional.interpolate(self.network.logits(self.hidden), size, mode="nearest-exact").softmax(1)


@torch.inference_mode(False)
@torch.enable_grad()
def fit(
    picture: np.ndarray,
    count: int,
    preset: str,
    balance: float,
    smoothness: float,
    reconstruction: float,
    steps: int | None,
    seed: int,
    device: str | None,
    progress: bool,
) -> Fitted:
    if preset not in _PRESETS:
        raise ValueError(f"preset is {preset!r}. Choose from {', '.join(_PRESETS)}.")
    for name, weight in (("balance", balance), ("smoothness", smoothness), ("reconstruction", reconstruction)):
        as_number(weight, name, least=0)
    (widths, stages), where = _PRESETS[preset], pick_device(device)
    share = 1 if steps is None else as_count(steps, "steps") / sum(each for _, each in stages)
    stages = tuple((pixels, math.ceil(each * share)) for pixels, each in stages)
    image = torch.tensor(picture, device=where).movedim(-1, 0)[None].float()
    bands, clusters = image.size(1), min(count, picture[..., 0].size, stages[0][0])
    network = RIMNet(bands, clusters, widths, torch.Generator().manual_seed(seed)).to(where)
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    with tqdm(total=sum(each for _, each in stages), desc="rim", unit="step", disable=not progress) as bar:
        for pixels, stage_steps in stages:
            inputs = _inputs(image, pixels)
            # On a smaller image, a larger share of the pixels lies on a boundary.
            zoom = math.sqrt(inputs[0, 0].numel() / min(image[0, 0].numel(), WORKING_PIXELS))
            for _ in range(stage_steps):
                with torch.autocast(where.type, torch.bfloat16, enabled=has_bfloat16(where)):
                    probabilities, again = network(inputs)
                loss = mutual_information_loss(probabilities, balance)
                loss = loss + zoom * smoothness * smoothness_loss(probabilities, inputs[:, :bands])
                loss = loss + reconstruction * image_reconstruction_loss(again, inputs[:, :bands])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                bar.update()
    with torch.no_grad():
        return Fitted(network, network.hidden(_inputs(image, WORKING_PIXELS)))


def _inputs(image: Tensor, most_pixels: int) -> Tensor:
    """The image and the position, each channel standardised."""
    zoom = min(1, math.sqrt(most_pixels / image[0, 0].numel()))
    size = [min(max(round(side * zoom), 2), most_pixels // 2) for side in image.shape[2:]]
    position = torch.stack(torch.meshgrid(*(torch.arange(side, device=image.device) for side in size), indexing="ij"))
    inputs = torch.cat([functional.interpolate(image, size, mode="bilinear", antialias=True), position[None]], 1)
    spread, mean = torch.std_mean(inputs, (2, 3), keepdim=True)
    return ((inputs - mean) / (spread + 0.01)).contiguous(memory_format=torch.channels_last)
