import pytest

from earmarkbench.errors import PluginError, is_machine_error
from earmarkbench.isolation.protocol import decode_error, encode_error


def test_failed_cpu_allocation_in_torch_is_a_machine_error():
    import torch

    with pytest.raises(RuntimeError) as raised:
        torch.empty(1 << 60, dtype=torch.uint8)
    assert is_machine_error(raised.value)
    assert isinstance(decode_error(encode_error(raised.value)), MemoryError)


@pytest.mark.parametrize("error", [RuntimeError("size mismatch"), PluginError("std::bad_alloc")])
def test_other_errors_are_not_machine_errors(error):
    assert not is_machine_error(error)
