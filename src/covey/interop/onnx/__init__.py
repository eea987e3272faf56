"""`covey export`: a policy as an ONNX model, which runs without JAX or covey."""

from pathlib import Path

from covey.config.places import read_run_policy
from covey.errors import require_extra
from covey.store.files import check_suffix, make_folder
from covey.store.folder import Place


def export_run(run: Place, out: Path) -> list[str]:
    """Write the model, and return the names of the teams that act centrally."""
    check_suffix(out, ".onnx")
    require_extra("Exporting", "onnx", "onnx")
    from covey.interop.onnx.model import export

    policy = read_run_policy(run)
    make_folder(out.parent)
    export(policy, out)
    return policy.teams.central
