"""Repacks Debian's meson-python and its dependencies as wheels, so that pip works offline."""

import sys
import zipfile
from importlib import metadata
from pathlib import Path

MODULES = {
    "meson-python": "mesonpy",
    "meson": "mesonbuild",
    "pyproject-metadata": "pyproject_metadata",
    "packaging": "packaging",
}

house = Path(sys.argv[1])
house.mkdir()
for name, module in MODULES.items():
    package = metadata.distribution(name)
    top = Path(package.locate_file(""))
    stem = f"{name.replace('-', '_')}-{package.version}"
    with zipfile.ZipFile(house / f"{stem}-py3-none-any.whl", "w") as wheel:
        for file in (top / module).rglob("*"):
            wheel.write(file, file.relative_to(top))
        description = package.read_text("METADATA") or package.read_text("PKG-INFO")
        wheel.writestr(f"{stem}.dist-info/METADATA", description)
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
