import pkgutil
from importlib.machinery import PathFinder

import loopbreak
from loopbreak.hosts.finder import OwnModuleFinder


def test_it_finds_each_module_where_python_does():
    def compare(package, path):
        found = 0
        for module in pkgutil.iter_modules(path, f"{package}."):
            ours, theirs = OwnModuleFinder().find_spec(module.name, path), PathFinder.find_spec(module.name, path)
            assert (ours.origin, ours.loader.path, ours.parent) == (theirs.origin, theirs.origin, theirs.parent)
            assert ours.submodule_search_locations == theirs.submodule_search_locations
            found += 1 + compare(module.name, theirs.submodule_search_locations or [])
        return found

    assert compare("loopbreak", loopbreak.__path__) > 100


def test_it_leaves_the_rest_to_python(tmp_path):
    (tmp_path / "core.py").touch()
    assert OwnModuleFinder().find_spec("loopbreak.core", [str(tmp_path)])
    assert OwnModuleFinder().find_spec("loopbreak.missing", [str(tmp_path)]) is None
    assert OwnModuleFinder().find_spec("other.core", [str(tmp_path)]) is None
    assert OwnModuleFinder().find_spec("loopbreak", None) is None
