"""Where networks run, and in what precision."""

import os

import torch


def pick_device(name: str | None = None) -> torch.device:
    """The named device, or else that in `SPIXGRAPH_DEVICE`, or else CUDA where there is one."""
    name = name or os.environ.get("SPIXGRAPH_DEVICE")
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError:
        raise ValueError(f"device is {name!r}. Pass a name such as 'cpu', 'cuda' or 'cuda:1'.") from None
    if device.type != "cpu":
        found = torch.accelerator.current_accelerator(check_available=True)
        if found is None or found.type != device.type or (device.index or 0) >= torch.accelerator.device_count():
            raise ValueError(f"device is {name!r}, but torch finds no such device here. Pass 'cpu'.")
    return device


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        with torch.cuda.device(device):
            return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu" or not (torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled):
        return False
    capabilities, limit = torch.cpu.get_capabilities(), _onednn_limit()
    native = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
    return native and not (limit.startswith(("SSE", "AVX2")) or limit in ("AVX", "AVX512_CORE", "AVX512_CORE_VNNI"))


def has_amx() -> bool:
    """Whether oneDNN may use the processor's matrix units."""
    limit = _onednn_limit()
    return bool(torch.cpu.get_capabilities().get("amx_bf16")) and ("AMX" in limit or not limit.startswith("AVX"))


def _onednn_limit() -> str:
    return (os.environ.get("ONEDNN_MAX_CPU_ISA") or os.environ.get("DNNL_MAX_CPU_ISA", "")).upper()
