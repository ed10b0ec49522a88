"""Records with named, typed fields, like dataclasses. Importing `dataclasses` would double a hook's start-up time."""

from __future__ import annotations

from typing import Any, ClassVar

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Self, TypeVar, dataclass_transform

    Key = TypeVar("Key")
    Value = TypeVar("Value")
else:

    def dataclass_transform(**options):
        return lambda cls: cls


set_attribute = object.__setattr__  # also of a frozen record


class _Fields:
    """Its annotated attributes are its fields. A default that is a list or a dictionary is copied for each record."""

    field_names: ClassVar[tuple[str, ...]] = ()
    _known: ClassVar[frozenset[str]] = frozenset()
    _defaults: ClassVar[dict[str, Any]] = {}
    _containers: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        own = (name for name, kind in getattr(cls, "__annotations__", {}).items() if not kind.startswith("ClassVar"))
        cls.field_names = tuple(dict.fromkeys((*cls.field_names, *own)))
        cls._known = frozenset(cls.field_names)
        cls._defaults = {name: getattr(cls, name) for name in cls.field_names if hasattr(cls, name)}
        cls._containers = tuple(name for name in cls.field_names if type(getattr(cls, name, None)) in (dict, list))

    def __init__(self, *in_order: Any, **fields: Any) -> None:
        """With no arguments it does next to nothing, so the records of every call are made bare and then filled."""
        if in_order or fields or self._containers:
            self._fill(in_order, fields)

    def _fill(self, in_order: tuple[Any, ...], fields: dict[str, Any]) -> None:
        if fields and not self._known.issuperset(fields):
            raise self._no_such_field(fields)
        if len(in_order) > len(self.field_names):
            raise TypeError(f"a {type(self).__name__} has only {len(self.field_names)} fields")
        # Python finds an attribute quickest in a dictionary that the object does not share with its class.
        values = self._defaults.copy()
        for name in self._containers:
            values[name] = values[name].copy()
        values.update(zip(self.field_names, in_order), **fields)
        set_attribute(self, "__dict__", values)

    def but(self, **changes: Any) -> Self:
        """A copy in which these fields differ."""
        if not self._known.issuperset(changes):
            raise self._no_such_field(changes)
        copy = object.__new__(type(self))
        set_attribute(copy, "__dict__", {**self.__dict__, **changes})
        return copy

    def as_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.field_names}

    def _no_such_field(self, given: dict[str, Any]) -> TypeError:
        return TypeError(f"a {type(self).__name__} has no field named {min(given.keys() - self._known)}")


@dataclass_transform()
class Record(_Fields):
    pass


@dataclass_transform(frozen_default=True)
class Frozen(_Fields):
    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a {type(self).__name__} is read-only")


def remember(table: dict[Key, Value], key: Key, value: Value, limit: int) -> None:
    """Store it as the newest, and forget the oldest beyond the limit."""
    table.pop(key, None)
    table[key] = value
    if len(table) > limit:
        del table[next(iter(table))]
