"""`--ray`: joins a cluster for one run's workers, and sends it that run's files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from covey.config import versions
from covey.config.file import Config
from covey.envs.source import Environment, refuse_workers
from covey.system.sources import pinning
from covey.workers import cluster

ONE_RUN = "--ray spreads one run's workers. For several seeds on Ray, write a sweep."


@contextmanager
def on_cluster(
    address: str | None, read: Callable[[], Config], env: Environment | None
) -> Iterator[None]:
    """Joins the cluster at `address`, if there is one. `read` gives the run's config."""
    if not address:
        yield
        return
    config = read()
    refuse_workers("--ray", env or config.environment)
    files = [*versions.files_of(config, env).values()]
    with pinning(files), cluster.joined(address, files):
        yield
