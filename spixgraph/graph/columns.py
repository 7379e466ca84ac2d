from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Columns:
    """The names of a graph's features, as `graph.columns` holds them.

    Attributes:
        node: A name for each column of `x`.
        edge: A name for each column of `edge_attr`.

    Example:
        >>> import spixgraph as sg
        >>> graph = sg.labels_to_graph([[0, 0, 0, 1]])
        >>> graph.x[:, graph.columns.node.index("area")]
        tensor([0.7500, 0.2500])
    """

    node: tuple[str, ...]
    edge: tuple[str, ...]

    def __repr__(self) -> str:
        return f"Columns({len(self.node)} node, {len(self.edge)} edge)"
