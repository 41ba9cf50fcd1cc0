"""Install the HSA runtime (ROCr) from conda-forge in a folder: install.py FOLDER"""

import asyncio
import sys
from pathlib import Path

import rattler


async def install(folder: Path) -> None:
    packages = await rattler.solve(
        ["conda-forge"], ["rocr-runtime ==6.3.3"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(packages, folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1])))
