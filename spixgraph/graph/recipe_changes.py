"""How two recorded recipes differ."""

import json
from collections.abc import Mapping
from typing import Any

# The fields that decide the superpixels. The others only describe or connect them.
SUPERPIXEL_FIELDS = (
    *("n_segments", "method", "method_options", "slots", "grid_shape"),
    *("volume", "bands", "eight_bit", "spacing", "shared_scale"),
)


def has_shared_scale(record: Mapping[str, Any]) -> bool:
    """Format 1, which has no digests, brought all bands to 8 bits on one scale. So do recipes that stem from it."""
    return record.get("shared_scale", "weights" not in record)


def recipe_changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, str]:
    """A text for each key of `now` that differs, between records such as `Recipe.to_dict` gives."""
    if "weights" not in before or "weights" not in now:  # Format 1 has no digests, and other fingerprints.
        before, now = (_without_fingerprints(each) for each in (before, now))
        now = {key: value for key, value in now.items() if key != "shared_scale"}
    changes = {}
    for key, value in now.items():
        old = before.get(key)
        if key in ("versions", "weights"):  # Another feature is a change already, whatever its version.
            shared = sorted(value.keys() & (old or {}).keys())
            old, value = ({name: each[key][name] for name in shared} for each in (before, now))
        if old != value and (key in before or (value and key != "histogram_range")):
            changes[key] = f"{key} {_shown(old)} -> {_shown(value)}"
    return changes


def _without_fingerprints(record: Mapping[str, Any]) -> dict[str, Any]:
    def stripped(each: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in each.items() if key != "fingerprint"}

    return json.loads(json.dumps(record), object_hook=stripped)


def _shown(value: Any) -> str:
    if isinstance(value, dict) and "function" in value:
        return f"{value['function']}@{value.get('fingerprint', '')[:6]}"
    return f"[{', '.join(map(_shown, value))}]" if isinstance(value, list) else str(value)
