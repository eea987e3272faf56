"""`covey export`: a policy as an ONNX model, which runs without JAX or covey."""

from importlib.util import find_spec
from pathlib import Path

from covey.config.places import read_run_policy
from covey.errors import InputError
from covey.store.files import check_suffix, make_folder
from covey.store.folder import Place


def export_run(run: Place, out: Path) -> list[str]:
    """Returns the names of the teams that act centrally."""
    check_suffix(out, ".onnx")
    if not find_spec("onnx"):
        raise InputError("Exporting needs covey's onnx extra: pip install '.[onnx]'.")
    from covey.interop.onnx.model import export

    policy = read_run_policy(run)
    make_folder(out.parent)
    export(policy, out)
    return policy.teams.central
