"""What a `RefineNet` learns: contours and pairs, from annotators and from a teacher."""

import torch
from torch import Tensor
from torch.nn import functional

from spixgraph.models.merge_net import same_segment_probability
from spixgraph.models.refine_net import EMBEDDING_STRIDE, FEATURE_STRIDE, RefineOutput

_NEAR = 2  # Annotators draw one boundary up to about this many pixels apart.
_CONTOUR_WEIGHTS, _THIN_CONTOUR_GAIN = (2.0, 4.0), 3.0
_ANCHORS, _OTHERS, _NEARNESS = 256, 1024, 4
_TEACHER_VOTES = 4.0  # It counts as this many annotators.
_HINT_WEIGHT = 1.0


def refine_loss(output: RefineOutput, segments: Tensor, inside: Tensor, teacher: RefineOutput | None) -> Tensor:
    """`segments` is `[B, A, H, W]` with 0 where an annotator has no say, and `inside` is `[B, 1, H, W]`."""
    loss = _contour_loss(output, segments, inside, teacher) + _pair_loss(output, segments, inside, teacher)
    if teacher is None:
        return loss
    counts = inside[:, 0, FEATURE_STRIDE // 2 :: FEATURE_STRIDE, FEATURE_STRIDE // 2 :: FEATURE_STRIDE]
    unlike = 1 - functional.cosine_similarity(output.features.float(), teacher.features)
    return loss + _HINT_WEIGHT * (unlike * counts).sum() / counts.sum().clamp(min=1)


def boundary_votes(segments: Tensor) -> tuple[Tensor, Tensor]:
    """How many annotators draw a boundary at each pixel and near it `[B, 2, H, W]`, and how many have a say."""
    drawn, unlabelled = torch.zeros_like(segments, dtype=torch.bool), segments == 0
    down, across = segments[..., 1:, :] != segments[..., :-1, :], segments[..., 1:] != segments[..., :-1]
    drawn[..., 1:, :] |= down
    drawn[..., :-1, :] |= down
    drawn[..., 1:] |= across
    drawn[..., :-1] |= across
    has_say = ~(_spread(unlabelled, 1, -1) | _spread(unlabelled, 1, -2))
    drawn &= has_say
    near = _spread(_spread(drawn, _NEAR, -1), _NEAR, -2) & has_say
    counts = torch.stack([each.sum(1, dtype=torch.int16) for each in (drawn, near, has_say)], 1).float()
    return counts[:, :2], counts[:, 2:]


def _spread(marks: Tensor, radius: int, axis: int) -> Tensor:
    """A dilation along one axis. Max pooling is far slower on the CPU."""
    spread = marks.clone()
    for step in range(1, radius + 1):
        for to, source in ((0, step), (step, 0)):
            length = marks.size(axis) - step
            spread.narrow(axis, to, length).logical_or_(marks.narrow(axis, source, length))
    return spread


def _contour_loss(output: RefineOutput, segments: Tensor, inside: Tensor, teacher: RefineOutput | None) -> Tensor:
    votes, voters = boundary_votes(segments)
    # Thin contours are rare and uncertain, so their odds are raised to use the whole range.
    gain = votes.new_tensor([_THIN_CONTOUR_GAIN, 1])[:, None, None]
    share = gain * votes / (voters + (gain - 1) * votes).clamp(min=1)
    if teacher is not None:
        share = share.lerp(teacher.contours.sigmoid(), _TEACHER_VOTES / (_TEACHER_VOTES + voters))
    counts = (voters > 0) if teacher is None else inside
    weight = counts * votes.new_tensor(_CONTOUR_WEIGHTS)[:, None, None]
    total = functional.binary_cross_entropy_with_logits(output.contours, share, weight, reduction="sum")
    return total / counts.sum().clamp(min=1)


def _pair_loss(output: RefineOutput, segments: Tensor, inside: Tensor, teacher: RefineOutput | None) -> Tensor:
    """The cross-entropy of random pairs of pixels. Near pairs, which merge first, count more."""
    rows, columns = output.embedding.shape[2:]
    chosen = torch.randint(rows * columns, (_ANCHORS + _OTHERS,), device=segments.device)

    def picked(maps: Tensor, stride: int = 1) -> tuple[Tensor, ...]:
        cells = maps[..., stride // 2 :: stride, stride // 2 :: stride][..., :rows, :columns]
        return cells.flatten(2).index_select(2, chosen).mT.split([_ANCHORS, _OTHERS], 1)

    here, there = picked(segments, EMBEDDING_STRIDE)
    voters = (here > 0).float() @ (there > 0).float().mT
    votes = sum(
        a[:, :, None] == b[:, None] for a, b in zip(here.unbind(2), there.where(there > 0, -1).unbind(2), strict=True)
    )
    if teacher is not None:
        here, there = picked(inside.float(), EMBEDDING_STRIDE)
        extra = _TEACHER_VOTES * here @ there.mT
        votes, voters = votes + extra * same_segment_probability(*picked(teacher.embedding)), voters + extra
    cells = torch.stack([chosen // columns, chosen % columns], 1).float()
    squares = torch.cdist(cells[:_ANCHORS], cells[_ANCHORS:]).square()
    weight = (voters > 0) / (1 + _NEARNESS * squares / squares.mean().clamp(min=1e-6))
    probability = same_segment_probability(*picked(output.embedding)).mul(0.9998).add(0.0001)
    share = (votes / voters.clamp(min=1)).clamp(max=1)
    return functional.binary_cross_entropy(probability, share, weight, reduction="sum") / weight.sum().clamp(min=1e-6)
