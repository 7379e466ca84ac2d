"""One thing to learn."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, fields, replace
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, TypeVar

import torch
from torch import Tensor, nn
from torch_geometric.data import Batch

from spixgraph.datasets.building import Indexable
from spixgraph.models.on_batches import ClassNetOnBatches, MergeNetOnBatches
from spixgraph.models.own_networks import NetworkFactory, network_signature, own_network
from spixgraph.models.record import ModelRecord
from spixgraph.pipelines.predictor import Predictor
from spixgraph.pipelines.registry import register_task
from spixgraph.pipelines.trained import TrainedModel
from spixgraph.training.options import Settings, TaskOptions

_NODES_A_BATCH = 8192

Model = TypeVar("Model", bound=TrainedModel)
Examples = TypeVar("Examples", bound=Indexable)


class Task(Generic[Model, Examples]):
    """What `train` learns: its options, its network, its loss and its predictor. The loop does the rest.

    A subclass with a `name` is a task that `train`, `evaluate` and `Predictor` know. It needs only `loss`. By default
    it learns from graphs, with our graph network or one that is passed as `network=`, and keeps the epoch with the
    lowest loss on the validation graphs.

    Args:
        record: What the model's folder will say of it.
        options: An instance of `Options`.
        device: Where it trains.

    Attributes:
        Options: A frozen dataclass on `TaskOptions`. Its fields are keywords of `train`.
        settings: Its defaults for optimising.
        predictor: The class that runs the trained model.
        recipe: The name of its default recipe.
        out_channels: How many numbers the network gives for each node.
        whole_graphs: The network gives them for each graph instead.
        variants: The default number of versions of each training image. None goes by the data's size.
        metric: The entry of `evaluate` whose highest value picks the epoch. A leading "-" asks for the lowest.
        train, val: The examples, once `prepare` has run.
        network: The module, once `prepare` has run.

    Example:
        >>> import tempfile
        >>> import spixgraph as sg
        >>> from skimage import data
        >>> image = data.coffee()[::4, ::4]
        >>> class Brightness(sg.training.Task, name="brightness"):
        ...     def loss(self, network, batch):
        ...         return (network(batch)[:, 0] - batch.x[:, :3].mean(1)).square().mean()
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     history = sg.training.train("brightness", [image] * 2, folder, n_segments=9, epochs=1, progress=False)
        ...     sg.Predictor.from_pretrained(folder)(image).shape[2:]
        (1,)
    """

    name: ClassVar[str]
    Options: ClassVar[type[TaskOptions]] = TaskOptions
    settings: ClassVar[Settings] = Settings(epochs=20, batch_size=8, learning_rate=2e-3)
    predictor: ClassVar[type[TrainedModel]] = Predictor
    recipe: ClassVar[str] = "default"
    out_channels: ClassVar[int] = 1
    whole_graphs: ClassVar[bool] = False
    variants: ClassVar[int | None] = 1
    metric: ClassVar[str] = "-loss"

    reads: ClassVar[Literal["graphs", "masks", "depth"]] = "graphs"  # The last two are images with such maps.
    needs_truths: ClassVar[bool] = False
    labels_are_classes: ClassVar[bool] = True  # Otherwise they tell segments apart, within one image.
    repeats: ClassVar[int] = 1  # How many times an epoch takes each example.
    network_options: ClassVar[tuple[str, ...]] = ()  # Those that only our network takes.

    options: Any
    train: Any
    val: Any
    network: Any

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__()
        if name is not None:
            cls.name = name
            register_task(name, cls)

    def __init__(self, record: ModelRecord, options: TaskOptions, device: torch.device) -> None:
        self.record, self.options, self.device = record, options, device
        self.label_names: dict[int, str] = {}
        self.resumed: ModelRecord | None = None

    @classmethod
    def make_network(cls, record: ModelRecord, backbone_folder: str | None = None) -> nn.Module:
        """The untrained network, for training and for loading.

        Args:
            record: Its `network` holds `node_channels`, `edge_channels` and `out_channels`.
                Its `options` are the task's.
            backbone_folder: Where pretrained weights are, if not on the hub.

        Returns:
            A module that takes a batch. By default our `ClassNet`.
        """
        sizes, volume = record.network, bool(record.recipe and record.recipe["volume"])
        return ClassNetOnBatches(
            sizes["node_channels"],
            sizes["out_channels"],
            whole_graphs=cls.whole_graphs,
            dim=2 + volume,
            edge_channels=sizes["edge_channels"],
        )

    def loss(self, network: nn.Module, batch: Batch) -> Tensor:
        """The number to lower. All randomness must come from torch's generator.

        Args:
            network: Call it on the batch.
            batch: What `batch` gives: by default a PyG batch on the device, with its targets.

        Returns:
            One number.
        """
        raise NotImplementedError(f"the task {self.name} has no loss.")

    def evaluate(self, model: Model, data: Examples) -> dict[str, Any]:
        """Score a trained model.

        Args:
            model: An instance of `predictor`.
            data: The examples to score, such as `val`.

        Returns:
            Numbers by their names. By default the mean "loss".
        """
        total = 0.0
        with torch.no_grad():
            for indices, batch in self.batches(data):
                total += float(self.loss(model.network, batch.to(model.device))) * len(indices)
        return {"loss": total / len(data)}

    @staticmethod
    def batches(graphs: Indexable) -> Iterator[tuple[range, Batch]]:
        """Go through graphs in order: small ones many at a time, and large ones alone.

        Args:
            graphs: Any sequence of them.

        Yields:
            Some graphs' indices, and their batch.
        """
        waiting, nodes = [], 0
        for index in range(len(graphs)):
            waiting.append(graphs[index])
            nodes += waiting[-1].num_nodes
            if nodes >= _NODES_A_BATCH or index == len(graphs) - 1:
                yield range(index + 1 - len(waiting), index + 1), Batch.from_data_list(waiting)
                waiting, nodes = [], 0

    def prepare(self, network: NetworkFactory | None) -> None:
        """Look at `train` and `val`, complete `record`, and make `network`.

        Args:
            network: The user's function that makes the network, if there is one.
        """
        self._make_graph_network(network, self.out_channels)

    def batch(self, indices: list[int]) -> Any:
        """Collate training examples.

        Args:
            indices: Indices in `train`.

        Returns:
            What `loss` gets.
        """
        return Batch.from_data_list([self.train[index] for index in indices]).to(self.device)

    @classmethod
    def parse_options(cls, given: Mapping[str, Any]) -> Any:
        known = [each.name for each in fields(cls.Options)]
        if unknown := [name for name in given if name not in known]:
            raise ValueError(f"the task has no option {unknown[0]!r}. It takes: {', '.join(known) or 'none'}.")
        return cls.Options(**given)

    @classmethod
    def request(cls, options: Any) -> dict[str, Any]:
        # What a resumed run must share with its start, beside the data, the settings and the options.
        return {}

    @classmethod
    def check_truths(cls, has_truths: bool | None) -> None:
        if has_truths is False and cls.needs_truths:
            kind, folder = ("depth", "depth") if cls.reads == "depth" else ("label", "masks")
            raise ValueError(
                f"the data has no {kind} maps. Keep them in a folder `{folder}` beside `images`, or pass --masks."
            )

    @property
    def examples(self) -> int:
        return self.repeats * len(self.train)

    def lr_scale(self, parameter: str) -> float:
        return 1.0

    def trained(self) -> Any:
        return self.predictor(self.network, self.record, strict=False)

    def validate(self) -> dict[str, float]:
        return self.scored(self.evaluate(self.trained(), self.val))

    def scored(self, metrics: Mapping[str, Any]) -> dict[str, float]:
        numbers = {
            "val_loss" if key == "loss" else key: float(each) for key, each in metrics.items() if _is_number(each)
        }
        sign, name = (-1, self.metric[1:]) if self.metric.startswith("-") else (1, self.metric)
        if name not in metrics:
            raise ValueError(f"the task's metric is {name!r}, but its evaluate gives {', '.join(metrics)}.")
        return {"score": sign * float(metrics[name]), **numbers}

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        replace(self.record, validation=metrics).save(folder, self.network)

    def finish(self, folder: Path) -> None:
        # For choices on the validation data that cost too much for each epoch. `folder` has the best one.
        return

    def _update(self, **changes: Any) -> None:
        self.record = replace(self.record, **changes)

    def _make_graph_network(
        self, own: NetworkFactory | None, out_channels: int, arguments: Mapping[str, Any] | None = None
    ) -> None:
        """`arguments` are those of our own network, beside its inputs' channels and its options."""
        columns = self.train.columns
        sizes: dict[str, Any] = {"node_channels": len(columns.node), "edge_channels": len(columns.edge)}
        sizes |= {"whole_graphs": True} if self.whole_graphs else {}
        if own is None and arguments is not None:
            sizes |= {name: getattr(self.options, name) for name in self.network_options} | dict(arguments)
        else:
            sizes |= {"out_channels": out_channels}
        if self.resumed is not None:  # Its checkpoint has the network of the release that began the run.
            sizes = self.resumed.network
        self._update(network=sizes, own_network=own is not None, options=asdict(self.options))
        self.network = self.make_network(self.record) if own is None else own_network(own, self.record)
        if own is not None:
            self._update(training=self.record.training | {"network": network_signature(self.network)})
        if isinstance(self.network, ClassNetOnBatches | MergeNetOnBatches):
            self.network.standardize_like(self.train)
        if any(map(nn.parameter.is_lazy, self.network.parameters())):  # Such as PyG's layers with -1 channels.
            with torch.no_grad():
                self.network.to(self.device).eval()(Task.batch(self, [0]))
            if unused := [name for name, each in self.network.named_parameters() if nn.parameter.is_lazy(each)]:
                raise ValueError(f"the network never uses {unused[0]}, so its size stays unknown. Remove that layer.")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) or (isinstance(value, Tensor) and value.ndim == 0)
