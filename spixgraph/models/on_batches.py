"""Our graph networks with the signature of a user's: a PyG batch in, logits out."""

from typing import Any, NamedTuple

from torch import Tensor

from spixgraph.models.class_net import ClassNet
from spixgraph.models.merge_net import MergeNet


class EdgeLogits(NamedTuple):
    logits: Tensor  # [members, E]
    embedding: Tensor | None  # [members, N, K], which scores any pair of nodes


class ClassNetOnBatches(ClassNet):
    def forward(self, batch: Any) -> Tensor:  # type: ignore[override]
        given = (getattr(batch, key, None) for key in ("slot", "batch", "edge_attr"))
        return super().forward(batch.x, batch.edge_index, positions(batch), *given)

    def standardize_like(self, graphs: Any) -> None:
        self.standardize.set(graphs.x_mean, graphs.x_std)
        if self.edges is not None:
            self.edges.standardize.set(graphs.edge_attr_mean, graphs.edge_attr_std)


class MergeNetOnBatches(MergeNet):
    def forward(self, batch: Any) -> EdgeLogits:  # type: ignore[override]
        edge_attr = batch.x.new_empty(batch.num_edges, 0) if batch.edge_attr is None else batch.edge_attr
        return EdgeLogits(*super().forward(batch.x, batch.edge_index, edge_attr, batch.batch))

    def standardize_like(self, graphs: Any) -> None:
        self.standardize_nodes.set(graphs.x_mean, graphs.x_std)
        self.standardize_edges.set(graphs.edge_attr_mean, graphs.edge_attr_std)


def positions(batch: Any) -> Any:
    """The nodes' positions in space, also in a plain PyG graph."""
    return getattr(batch, "spaced_pos", batch.pos)


def checked_logits(output: Any, rows: int, row: str, channels: int) -> Tensor:
    """Float32 `[rows, channels]`, or an error that tells the network's author what it must return."""
    if isinstance(output, Tensor) and output.shape in ((rows, channels), *[(rows,)] * (channels == 1)):
        return output.float().reshape(rows, channels)
    found = f"shape {list(output.shape)}" if isinstance(output, Tensor) else f"a {type(output).__name__}"
    raise ValueError(f"the network returned {found}. It must return logits [{rows}, {channels}]: a row for each {row}.")


def edge_logits(output: Any, batch: Any) -> EdgeLogits:
    if isinstance(output, EdgeLogits):
        return output
    return EdgeLogits(checked_logits(output, batch.num_edges, "edge", 1).T, None)
