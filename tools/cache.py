"""Where the tools keep their large files, outside the repository."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent


def root() -> Path:
    return Path(os.environ.get("TENFOLD_CACHE") or "~/.cache/tenfold").expanduser().resolve()


@contextmanager
def staged(folder: Path) -> Iterator[Path]:
    """Yields an empty folder that replaces `folder` once the block has succeeded."""
    staging = folder.with_name(f".{folder.name}.{os.getpid()}")
    staging.mkdir(parents=True)
    try:
        yield staging
        shutil.rmtree(folder, ignore_errors=True)
        staging.rename(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
