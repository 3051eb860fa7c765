"""A simulated accelerator that enforces CUDA's device rules while it computes on the CPU.

A tensor is on the simulated device if its storage has a marker attribute, so views, parameters and
`.data` inherit the device. Values are real, unlike on the "meta" device, so data-dependent code
runs.
"""

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

SIMULATED_DEVICE = "xpu"

# CUDA accepts operands from both devices in these functions.
CROSS_DEVICE_FUNCTIONS = {"copy_", "expand_as", "view_as", "_has_compatible_shallow_copy_type"}
# The arguments after the first, such as indices or lengths, may be on the CPU.
CPU_ARGUMENT_FUNCTIONS = {
    "__getitem__",
    "__setitem__",
    "_pack_padded_sequence",
    "_pad_packed_sequence",
}
LAYER_FUNCTIONS = {"conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d", "linear", "lstm"}


def is_on_device(tensor):
    return hasattr(tensor.untyped_storage(), "is_simulated")


def list_tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def mark_as_on_device(result):
    for tensor in list_tensors(result):
        tensor.untyped_storage().is_simulated = True
    return result


def move_tensor(tensor, to_device):
    if is_on_device(tensor) == to_device:
        return tensor
    return mark_as_on_device(tensor.clone()) if to_device else tensor.clone()


def is_simulated(device):
    return str(device).startswith(SIMULATED_DEVICE)


class SimulatedDevice(TorchFunctionMode):
    """Within this context, `SIMULATED_DEVICE` is a valid device, and misuse of it raises."""

    def __init__(self):
        super().__init__()
        self.operation_count = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), func.__name__
        if name == "__get__":
            return self._get_attribute(func, args[0])
        if name in ("__set__", "_parse_to", "device") or name in CROSS_DEVICE_FUNCTIONS:
            return func(*args, **kwargs)
        if name == "cpu":
            return move_tensor(args[0], to_device=False)
        if name in ("to", "type_as"):
            return self._convert(*args, **kwargs)
        if (device := kwargs.get("device")) is not None:
            result = func(*args, **kwargs | {"device": "cpu" if is_simulated(device) else device})
            return move_tensor(result, is_simulated(device))

        tensors = list_tensors((args, kwargs))
        cpu_tensors = [tensor for tensor in tensors if not is_on_device(tensor)]
        if len(cpu_tensors) == len(tensors):
            if name in LAYER_FUNCTIONS and any(isinstance(t, nn.Parameter) for t in tensors):
                raise RuntimeError(f"{name} ran on the CPU, expected {SIMULATED_DEVICE}")
            return func(*args, **kwargs)
        if name in ("numpy", "__array__"):
            raise RuntimeError(f"{name} needs a CPU tensor, got one on {SIMULATED_DEVICE}")
        if name in CPU_ARGUMENT_FUNCTIONS:
            cpu_tensors = [tensor for tensor in cpu_tensors if tensor is args[0]]
        if any(tensor.ndim for tensor in cpu_tensors):  # CUDA accepts 0-dimensional CPU operands
            raise RuntimeError(f"{name} got tensors on both the CPU and {SIMULATED_DEVICE}")
        self.operation_count += 1
        result = func(*args, **kwargs)
        mark_as_on_device(result[0] if name.endswith("_sequence") else result)
        return result

    def _get_attribute(self, getter, tensor):
        name = getter.__self__.__name__ if hasattr(getter.__self__, "__name__") else None
        if not is_on_device(tensor):
            return getter(tensor)
        if name == "device":
            return torch.device(SIMULATED_DEVICE)
        return False if name == "is_cpu" else mark_as_on_device(getter(tensor))

    def _convert(self, tensor, *args, **kwargs):
        if args and isinstance(args[0], Tensor):
            return move_tensor(tensor.to(args[0].dtype), is_on_device(args[0]))
        device = kwargs.pop("device", None)
        if args and isinstance(args[0], str | torch.device | None):
            device, args = args[0], args[1:]
        to_device = is_on_device(tensor) if device is None else is_simulated(device)
        result = tensor.to(tensor.device, *args, **kwargs)
        return move_tensor(result, to_device)
