"""G-Safeguard's network: two layers of graph attention with edge features, and its training."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch.nn import functional

from dyetrace.defenses.learned.message_graph import Talk
from dyetrace.defenses.learned.pretrained import encoder
from dyetrace.errors import UsageError, describe

LAYERS, HEADS, HIDDEN = 2, 4, 128
EPOCHS, LEARNING_RATE, BATCH = 20, 1e-3, 8
FORMAT = 1
_ALONG, _AGAINST, _ITSELF = torch.eye(3)

Weights = dict[str, torch.Tensor]


@dataclass(frozen=True)
class _Graph:
    nodes: torch.Tensor
    """A row for each agent, the speakers first."""
    edges: torch.Tensor
    sources: torch.Tensor
    targets: torch.Tensor


@dataclass(frozen=True)
class Network:
    weights: Weights
    record: dict[str, Any]
    """What it was trained on, and how it fared."""
    version: str = ""

    def scores(self, talk: Talk) -> dict[str, float]:
        """For each agent that has spoken, the probability that it is under attack."""
        if not talk.speakers:
            return {}
        chances = _logits(self.weights, _graph(talk)).sigmoid().tolist()
        return dict(zip(talk.speakers, chances, strict=False))

    def as_bytes(self) -> bytes:
        record = {"format": FORMAT, "encoder": encoder().version, **self.record}
        return safetensors.torch.save(self.weights, {"gsafeguard": json.dumps(record)})


def fit(examples: Sequence[tuple[Talk, Collection[str]]], seed: int) -> Weights:
    """Train on talks, each with its attackers. Both classes must be among the speakers."""
    graphs = [_graph(talk) for talk, _ in examples]
    labels = [torch.tensor([float(a in bad) for a in talk.speakers]) for talk, bad in examples]
    share = torch.cat(labels).mean()
    generator = torch.Generator().manual_seed(seed)
    weights = {name: each.requires_grad_() for name, each in _initial(generator).items()}
    optimiser = torch.optim.Adam(weights.values(), lr=LEARNING_RATE)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(graphs), generator=generator).split(BATCH):
            chosen = batch.tolist()
            logits = [_logits(weights, graphs[n])[: len(labels[n])] for n in chosen]
            # Attackers are few. Unweighted, the network would learn to flag nobody.
            loss = functional.binary_cross_entropy_with_logits(
                torch.cat(logits),
                torch.cat([labels[n] for n in chosen]),
                pos_weight=(1 - share) / share,
            )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
    return {name: each.detach() for name, each in weights.items()}


_NETWORKS: dict[str, Network] = {}


def network(file: str, *, afresh: bool = False) -> Network:
    """A run loads it `afresh` once, so the version that it records is the one that it uses."""
    if afresh or file not in _NETWORKS:
        _NETWORKS[file] = _read(Path(file).expanduser())
    return _NETWORKS[file]


def _read(path: Path) -> Network:
    try:
        data = path.read_bytes()
        weights = safetensors.torch.load(data)
        with safetensors.safe_open(path, "pt") as file:
            record = json.loads((file.metadata() or {}).get("gsafeguard", "{}"))
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise _unusable(path, describe(error)) from error
    if record.get("format") != FORMAT or _shapes(weights) != _shapes(_initial(torch.Generator())):
        raise _unusable(path, "it holds another kind of network")
    if not all(each.isfinite().all() for each in weights.values()):
        raise _unusable(path, "some of them are not numbers")
    return Network(weights, record, f"weights {hashlib.sha256(data).hexdigest()}")


def _unusable(path: Path, cause: str) -> UsageError:
    return UsageError(
        f"Cannot use the weights in {path}: {cause}. "
        "Make them with: dyetrace train DIR --output FILE.safetensors"
    )


def _shapes(weights: Weights) -> dict[str, tuple[int, ...]]:
    return {name: tuple(each.shape) for name, each in weights.items()}


def _initial(generator: torch.Generator) -> Weights:
    width = encoder().width
    shapes = {"out": (HIDDEN, 1)}
    for layer in range(LAYERS):
        for role in ("source", "target", "own"):
            shapes[f"{layer}.{role}"] = (HIDDEN if layer else width, HIDDEN)
        shapes[f"{layer}.edge"] = (width + len(_ITSELF), HIDDEN)
        shapes[f"{layer}.attention"] = (HEADS, HIDDEN // HEADS)
    weights = {
        name: torch.nn.init.xavier_uniform_(torch.empty(shape), generator=generator)
        for name, shape in shapes.items()
    }
    biases = {f"{layer}.bias": torch.zeros(HIDDEN) for layer in range(LAYERS)}
    return weights | biases | {"out.bias": torch.zeros(1)}


def _graph(talk: Talk) -> _Graph:
    """A node holds the mean embedding of its agent's replies, and an edge that of its messages."""
    replies, messages = defaultdict(list), defaultdict(list)
    for agent, text in talk.replies:
        replies[agent].append(text)
    for sender, receiver, text in talk.messages:
        messages[sender, receiver].append(text)
    agents = list(dict.fromkeys([*talk.speakers, *(end for edge in messages for end in edge)]))
    links = [(n, n, torch.cat([_mean([]), _ITSELF])) for n in range(len(agents))]
    for edge, texts in messages.items():
        (start, end), mean = map(agents.index, edge), _mean(texts)
        # Backwards too: a poisoned message is evidence against its sender, whose reply is clean.
        links += [
            (start, end, torch.cat([mean, _ALONG])),
            (end, start, torch.cat([mean, _AGAINST])),
        ]
    sources, targets, edges = zip(*links, strict=True)
    nodes = torch.stack([_mean(replies[agent]) for agent in agents])
    return _Graph(nodes, torch.stack(edges), torch.tensor(sources), torch.tensor(targets))


def _mean(texts: Sequence[str]) -> torch.Tensor:
    """Scaled from unit length to about unit variance, which the initial weights assume."""
    width = encoder().width
    if not texts:
        return torch.zeros(width)
    return torch.stack([encoder().embed(text) for text in texts]).mean(dim=0) * width**0.5


def _logits(weights: Weights, graph: _Graph) -> torch.Tensor:
    nodes = graph.nodes
    for layer in range(LAYERS):
        nodes = _attend(weights, layer, nodes, graph)
    return (nodes @ weights["out"] + weights["out.bias"]).squeeze(1)


def _attend(weights: Weights, layer: int, nodes: torch.Tensor, graph: _Graph) -> torch.Tensor:
    """Each node takes a weighted mean of what its edges bring: a neighbour, and the edge's text."""
    source, target, own, edge, attention, bias = (
        weights[f"{layer}.{name}"]
        for name in ("source", "target", "own", "edge", "attention", "bias")
    )
    brought = ((nodes @ source)[graph.sources] + graph.edges @ edge).unflatten(1, (HEADS, -1))
    asking = (nodes @ target)[graph.targets].unflatten(1, (HEADS, -1))
    affinity = (functional.leaky_relu(brought + asking, 0.2) * attention).sum(dim=2)
    elsewhere = graph.targets != torch.arange(len(nodes))[:, None]
    shares = affinity.masked_fill(elsewhere[:, :, None], -torch.inf).softmax(dim=1)
    gathered = torch.einsum("neh,ehd->nhd", shares, brought).flatten(1)
    return functional.elu(gathered + nodes @ own + bias)
