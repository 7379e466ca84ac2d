"""Our graph layers and PyG's stock ones, by name and with one way to call them."""

from typing import NamedTuple

from torch import Tensor, nn
from torch_geometric.nn import GATConv, GCNConv, SAGEConv

from spixgraph.nn.neighborhoods import Neighborhoods
from spixgraph.nn.superpixel_conv import DilatedSuperpixelConv, OffsetConv, SuperpixelConv

CIRCULANT_LAYERS = ("sc", "dsc")
GRAPH_LAYERS = ("offset", *CIRCULANT_LAYERS, "gcn", "sage", "gat")
DILATIONS = (1, 2, 4)


class Structure(NamedTuple):
    """All that any layer needs to know of a batch of graphs."""

    neighborhoods: Neighborhoods
    pos: Tensor | None
    slot: Tensor | None


class GraphLayer(nn.Module):
    """One of `GRAPH_LAYERS`. Only "offset" and "dsc" are dilated; the others hear direct neighbours."""

    def __init__(
        self, name: str, channels: int, dilation: int, num_bases: int | None, num_slots: int, dim: int = 2
    ) -> None:
        super().__init__()
        self.conv: nn.Module
        if name == "offset":
            if num_bases is None:
                raise ValueError("the offset layer needs a number of bases, such as num_bases=9.")
            self.conv = OffsetConv(channels, channels, dilation, num_bases, dilated=True, dim=dim)
        elif name in CIRCULANT_LAYERS:
            self.conv = DilatedSuperpixelConv(
                channels, channels, num_slots, dilation if name == "dsc" else 1, num_bases
            )
        elif name == "gat":
            heads = 4 if channels % 4 == 0 else 1
            self.conv = GATConv(channels, channels // heads, heads)
        else:
            self.conv = {"gcn": GCNConv, "sage": SAGEConv}[name](channels, channels)

    def forward(self, x: Tensor, structure: Structure) -> Tensor:
        if isinstance(self.conv, OffsetConv):
            if structure.pos is None:
                raise ValueError("the offset layer needs the nodes' pos. Add it, or choose the layer sage, gcn or gat.")
            return self.conv(x, structure.neighborhoods, structure.pos)
        if isinstance(self.conv, SuperpixelConv):
            return self.conv(x, structure.neighborhoods, structure.slot)
        return self.conv(x, structure.neighborhoods.edge_index)
