"""An FCN, the bridge, superpixel convolutions and the decoder, as one network."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from spixgraph.bridge.graphs import assignments_to_graph, graph_to_pixels
from spixgraph.models.clustered_resnet import Encoded
from spixgraph.models.fcn import FCN
from spixgraph.models.heads import conv_norm_relu
from spixgraph.models.layers import DILATIONS
from spixgraph.nn.clustering import decode
from spixgraph.nn.neighborhoods import Neighborhoods
from spixgraph.nn.superpixel_conv import OffsetConv

_WIDTH = 64


class GraphFCN(FCN):
    """HCFCN-32s whose second level of clusters, at stride 16, is a graph.

    Each node pools the head's features and conv3_x's, and three dilated `OffsetConv`s refine its logits.

    Args:
        num_outputs, backbone, seeds, deformable, bands, download, backbone_folder: As for `models.FCN`.
        levels: How many downsampling steps cluster: 2 to 4.

    Example:
        >>> import torch
        >>> import spixgraph as sg
        >>> network = sg.pipelines.GraphFCN(5, backbone="resnet10t", download=False).eval()
        >>> network(torch.rand(1, 3, 64, 64)).shape
        torch.Size([1, 5, 64, 64])
    """

    def __init__(
        self,
        num_outputs: int,
        *,
        backbone: str = "resnet18.a1_in1k",
        levels: int = 2,
        seeds: str = "block",
        deformable: bool = False,
        bands: int = 3,
        download: bool = True,
        backbone_folder: str | None = None,
    ) -> None:
        if levels < 2:
            raise ValueError(f"levels is {levels}. The graph head needs at least 2.")
        chosen = backbone, levels, seeds, deformable, bands
        super().__init__(num_outputs, "hcfcn32s", *chosen, download=download, backbone_folder=backbone_folder)
        self.narrow = nn.Conv2d(self.channels, _WIDTH, 1)
        self.detail = conv_norm_relu(self.encoder.channels[1], _WIDTH, 1)
        self.norms = nn.ModuleList(nn.LayerNorm(_WIDTH) for _ in DILATIONS)
        self.convs = nn.ModuleList(OffsetConv(_WIDTH, _WIDTH, hops, 4, dilated=True) for hops in DILATIONS)
        self.refine = nn.Linear(_WIDTH, num_outputs)

    def _logits(self, encoded: Encoded) -> Tensor:
        stages, (coarse, fine, *finer) = encoded
        top = self.head(stages[3])
        graphs = assignments_to_graph(fine, decode(self.narrow(top), [coarse, fine]) + self.detail(stages[1]), 2)
        x, shared = graphs.x, Neighborhoods(graphs.edge_index, graphs.num_nodes)
        for norm, conv in zip(self.norms, self.convs, strict=True):
            x = x + functional.gelu(conv(norm(x), shared, graphs.pos))
        refinement = graph_to_pixels(self.refine(x), graphs, fine, 2)
        return decode(decode(self.classify(top), [coarse, fine]) + refinement, finer)


GRAPH_ARCHITECTURE = "hcfcn_graph"


def make_fcn(architecture: str, **options: Any) -> FCN:
    return GraphFCN(**options) if architecture == GRAPH_ARCHITECTURE else FCN(architecture=architecture, **options)
