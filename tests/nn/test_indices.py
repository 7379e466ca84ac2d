import pytest
import torch

from spixgraph.nn.indices import in_range


@pytest.mark.parametrize("bad", [-1, 3])
def test_compiled_code_checks_an_index_before_it_uses_it(bad, device):
    @torch.compile(backend="aot_eager", fullgraph=True, dynamic=True)
    def look_up(table, index):
        return table[in_range(index, "slot", table.size(0), "Pass fewer.")]

    table = torch.tensor([5.0, 6.0, 7.0], device=device)
    assert look_up(table, torch.tensor([2, 0], device=device)).tolist() == [7, 5]
    with pytest.raises(ValueError, match=rf"slot {bad} is outside 0\.\.2\. Pass fewer"):
        look_up(table, torch.tensor([bad, 0], device=device))
