"""The predictor of a learned superpixel method."""

import numpy as np

from spixgraph.models.image_networks import ImageNetworks
from spixgraph.pipelines.predictor import PixelPredictor
from spixgraph.superpixels.methods.learned import LEARNED


class SuperpixelPredictor(PixelPredictor):
    def predict(self, image: np.ndarray, inside: np.ndarray | None) -> np.ndarray:
        """As many superpixels as its recipe has. The method's own function takes any count."""
        method, options = LEARNED[self.record.task], {"model": self.network}
        return method.runs(image, self.recipe.n_segments, inside, options, ImageNetworks(image, inside)).paint()
