"""A task of your own: predict each superpixel's brightness from the same picture with noise."""

import tempfile
from dataclasses import dataclass

import numpy as np
import torch
from skimage import data

import spixgraph as sg


class Denoise(sg.training.Task, name="denoise"):
    @dataclass(frozen=True)
    class Options(sg.training.TaskOptions):
        noise: float = 0.05

    settings = sg.training.Settings(epochs=10, batch_size=4, learning_rate=5e-3)
    out_channels = 1  # For each node. The default network is ours; `network=` or `make_network` gives another.

    def loss(self, network, batch):
        brightness = batch.x[:, 0].clone()
        batch.x[:, 0] += self.options.noise * torch.randn_like(brightness)
        return (network(batch)[:, 0] - brightness).abs().mean()


tiles = data.camera().reshape(4, 128, 4, 128).swapaxes(1, 2).reshape(16, 128, 128)
with tempfile.TemporaryDirectory() as folder:
    sg.training.train("denoise", tiles[2:], folder, n_segments=100, noise=0.03)
    print(sg.training.evaluate(folder, tiles[2:]))
    predicted = sg.Predictor.from_pretrained(folder)(tiles[1])[..., 0]
    print(f"correlation with a new picture: {np.corrcoef(predicted.ravel(), tiles[1].ravel())[0, 1]:.2f}")
