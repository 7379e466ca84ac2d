"""Where networks run, and in what precision."""

import torch


def pick_device(name: str | None = None) -> torch.device:
    """The named device, or else CUDA where there is one."""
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
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16"))
