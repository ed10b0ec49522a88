"""Finds our own modules without Python's general search, which lists each folder. A hook loads about a hundred."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec, SourceFileLoader
else:
    # The same classes, without the import of `importlib`.
    from _frozen_importlib import ModuleSpec
    from _frozen_importlib_external import SourceFileLoader


class OwnModuleFinder:
    """For `sys.meta_path`. It leaves to Python whatever is no plain source file of ours."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if not (path and name.startswith("loopbreak.")):
            return None
        place = path[0] + os.sep + name.rpartition(".")[2]
        package = f"{place}{os.sep}__init__.py"
        file = package if os.access(package, os.F_OK) else f"{place}.py"
        if not os.access(file, os.F_OK):
            return None
        spec = ModuleSpec(name, SourceFileLoader(name, file), origin=file)
        spec.has_location = True
        spec.cached = ""  # Or the path of its bytecode would be worked out a second time, for nobody.
        spec.submodule_search_locations = [place] if file == package else None
        return spec
