"""What a Python environment gives for showing it: its pictures, and some of its metadata."""

from typing import Any

import numpy as np

from covey.errors import InputError

SHOWN_KEYS = "render_fps", "observation_names", "action_names"


def shown_metadata(env: Any) -> dict[str, Any]:
    metadata = getattr(env, "metadata", None) or {}
    return {key: metadata[key] for key in SHOWN_KEYS if key in metadata}


def rendered(env: Any) -> Any:
    try:
        return env.render() if hasattr(env, "render") else None
    except NotImplementedError:
        return None


def as_picture(given: Any) -> np.ndarray:
    """A copy, since an environment may draw each picture on the same canvas."""
    if np.ndim(given) != 3:
        raise InputError(
            "The environment gave no picture. With render_mode='rgb_array', its render() must "
            "return an array of height x width x 3. So must a compiled environment's draw()."
        )
    return np.array(given, np.uint8)
