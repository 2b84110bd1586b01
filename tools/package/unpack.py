"""Makes the package importable from a folder, out of a wheel or an extension that cargo built."""

import argparse
import shutil
import zipfile
from pathlib import Path

from tools import cache
from tools.errors import ToolError, exit_with


def unpack(built: Path, folder: Path) -> None:
    if not built.is_file():
        raise ToolError(f"there is no file {built}; build it with `cargo build -p tenfold-python`")
    if built.suffix == ".whl":
        with zipfile.ZipFile(built) as wheel:
            wheel.extractall(folder)
        return
    package = folder / "tenfold"
    shutil.copytree(cache.REPOSITORY / "python" / "tenfold", package, dirs_exist_ok=True)
    (package / "_native.abi3.so").unlink(missing_ok=True)
    (package / "_native.abi3.so").symlink_to(built.resolve())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.package.unpack", description=__doc__)
    parser.add_argument("built", type=Path, help="a .whl file, or libtenfold_python.so")
    parser.add_argument("folder", type=Path, help="the folder to put on PYTHONPATH")
    arguments = parser.parse_args()
    unpack(arguments.built, arguments.folder)
    return 0


if __name__ == "__main__":
    exit_with(main)
