from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Columns:
    """The names of the columns of `x` and of `edge_attr`, as in `graph.columns.node.index("area")`."""

    node: tuple[str, ...]
    edge: tuple[str, ...]

    def __repr__(self) -> str:
        return f"Columns({len(self.node)} node, {len(self.edge)} edge)"
