"""The run's figures in Weights & Biases."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from secrets import token_hex
from typing import Any

from covey.errors import RunError, require_extra
from covey.store.files import make_folder, write_bytes
from covey.store.logs import Row


def check_wandb() -> None:
    require_extra("run.wandb_project", "wandb", "wandb")


class WandbLog:
    """Logs rows to Weights & Biases. A resumed run goes on under the id that its folder keeps."""

    def __init__(
        self, folder: Path, project: str, config: Mapping[str, Any], rows: Sequence[Row]
    ) -> None:
        import wandb

        identity = folder / "wandb" / "id"
        if not identity.exists():
            make_folder(identity.parent)
            write_bytes(identity, token_hex(6).encode())
        is_seed = folder.name.startswith("seed-")
        try:
            self._run = wandb.init(
                project=project,
                id=identity.read_text().strip(),
                name=f"{folder.parent.name}/{folder.name}" if is_seed else folder.name,
                group=folder.parent.name if is_seed else None,
                config=dict(config),
                dir=folder,
                resume="allow",
                reinit="create_new",
                settings=wandb.Settings(quiet=True, console="off"),
            )
        except wandb.Error as error:
            raise RunError(
                f"Weights & Biases didn't start: {error} Log in, or set WANDB_MODE=offline, "
                f"and resume {folder}."
            ) from error
        for row in rows:
            self.add(row)

    def add(self, row: Row) -> None:
        if row["steps"] >= self._run.step:  # it has the earlier ones
            self._run.log(row, step=int(row["steps"]), commit=True)

    def close(self) -> None:
        self._run.finish()
