"""A user's network: making it, and telling it from another."""

import ast
import inspect
import textwrap
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import nn

from spixgraph.core.fingerprint import digest
from spixgraph.models.record import ModelRecord

# From the numbers of node, edge and output channels to a module that takes a PyG batch and returns logits.
NetworkFactory = Callable[[int, int, int], nn.Module]


def own_network(make: NetworkFactory, record: ModelRecord) -> nn.Module:
    sizes = record.network
    network = make(sizes["node_channels"], sizes["edge_channels"], sizes["out_channels"])
    if not isinstance(network, nn.Module) or next(network.parameters(), None) is None:
        raise ValueError(
            f"network= returned a {type(network).__name__}. It must return a torch module with parameters."
        )
    return network


def is_same_network(record: ModelRecord, make: NetworkFactory | None) -> bool:
    if make is None or not record.own_network:
        return make is None and not record.own_network
    with torch.random.fork_rng(devices=[]):
        return network_signature(own_network(make, record)) == record.training["network"]


def network_signature(network: nn.Module) -> str:
    """A digest of a new network's layers and of the user's own `forward`s, so that another network is another run."""
    sources = set()
    for kind in {type(module) for module in network.modules()}:
        if kind.__module__.partition(".")[0] not in ("torch", "torch_geometric", "spixgraph"):
            with suppress(OSError, TypeError, SyntaxError):  # What was typed at a prompt has no source.
                sources.add(ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(kind.forward)))))
    layers = [f"{name} {type(each).__name__} {_plain_attributes(each)}" for name, each in network.named_modules()]
    sizes = {
        name: None if nn.parameter.is_lazy(each) else list(each.shape) for name, each in network.named_parameters()
    }
    return digest([layers, sizes, sorted(sources)])


def _plain_attributes(module: nn.Module) -> list[Any]:
    found = {name: each for name, each in vars(module).items() if name[0] != "_" and name != "training"}
    functions = {name: each.__name__ for name, each in found.items() if inspect.isroutine(each)}
    return sorted(
        ({name: each for name, each in found.items() if isinstance(each, int | float | str)} | functions).items()
    )
