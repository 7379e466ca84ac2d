import pytest
import torch
from torch.nn import functional

from spixgraph.models.backbone import _AttentionByHead


@pytest.mark.parametrize("options", [{"attn_mask": None, "dropout_p": 0.0}, {"is_causal": True}, {"scale": 2.0}])
def test_attention_by_head_equals_the_fused_one(options):
    torch.manual_seed(0)
    inputs = torch.randn(3, 2, 2, 1100, 8).unbind()
    with _AttentionByHead():
        found = functional.scaled_dot_product_attention(*inputs, **options)
    torch.testing.assert_close(found, functional.scaled_dot_product_attention(*inputs, **options))
