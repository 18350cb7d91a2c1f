"""PySide6 objects with the manners of PythonQt, so that a call which would fail in Slicer fails here.

A property is an attribute and hides its getter. There are no keyword arguments and no new attributes. Enums are
integers. Stricter than the real thing: an unknown signal raises, and an exception in a slot fails the test.
"""

import enum
import inspect
import re
import sys
import types

import numpy as np
import shiboken6
from PySide6 import QtCore, QtGui, QtSvg, QtWidgets  # noqa: F401  QtSvg lets icons load.

from host import api

_COERCIONS = {"bool": bool, "int": int, "double": float, "QString": lambda value: "" if value is None else str(value)}


class Enum(int):
    """An integer that remembers the enum which PySide6 insists on."""

    def __new__(cls, member):
        number = super().__new__(cls, member.value)
        number._member = member
        return number

    def __or__(self, other):
        return Enum(self._member | other._member)


def wrap(value):
    if isinstance(value, enum.Enum):
        return Enum(value)
    if isinstance(value, list | tuple):
        return tuple(map(wrap, value))
    return Proxy(value) if isinstance(value, shiboken6.Shiboken.Object) else value


def unwrap(value):
    if isinstance(value, Proxy):
        return object.__getattribute__(value, "_target")
    if isinstance(value, Enum):
        return value._member
    if type(value) in (list, tuple):
        return [unwrap(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _callable(function):
    return lambda *arguments: wrap(function(*map(unwrap, arguments)))


def _require_listed(target, name):
    listed = api.listed_class(target)
    if name.startswith("_") or (listed and name not in api.members(listed)):
        raise AttributeError(f"{listed} has no attribute named {name!r} in Slicer")


def _property(target, name):
    """The Qt property, or True for a stand-in's Python one, or None."""
    if isinstance(getattr(type(target), name, None), property):
        return True
    if not isinstance(target, QtCore.QObject) or name == "singleShot":
        return None
    index = target.metaObject().indexOfProperty(name)
    return target.metaObject().property(index) if index >= 0 else None


def _slot(function):
    """Drop the arguments that `function` has no place for, and report its exceptions as Slicer does."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        parameters = []
    most = None if any(p.kind is p.VAR_POSITIONAL for p in parameters) else len(parameters)

    def call(*arguments):
        try:
            function(*map(wrap, arguments[:most]))
        except Exception:
            sys.excepthook(*sys.exc_info())

    return call


def connect(target, signature, function):
    name, arguments = re.fullmatch(r"(\w+)\((.*)\)", signature.replace(" ", "")).groups()
    listed = api.listed_class(target)
    own = getattr(target, "_signatures", ())
    known = f"{name}({arguments})" in own or target.metaObject().indexOfSignal(f"{name}({arguments})") >= 0
    if not known or (listed and f"{name}({arguments})" not in api.signals(listed)):
        raise AttributeError(f"{type(target).__name__} has no signal {signature}")
    call = _slot(function)
    getattr(target, name).connect((lambda value: call(value)) if arguments else lambda: call())
    return True


class Proxy:
    __slots__ = ("_target",)

    def __init__(self, target):
        object.__setattr__(self, "_target", target)

    def __getattr__(self, name):
        target = self._target
        _require_listed(target, name)
        if name == "name" and not _property(target, name) and isinstance(target, QtCore.QObject):
            return target.objectName()
        if found := _property(target, name):
            return wrap(getattr(target, name) if found is True else target.property(name))
        if name == "connect":
            return lambda signature, function: connect(target, signature, function)
        if name == "className":
            return lambda: type(target).__name__
        member = getattr(target, name)
        if isinstance(member, QtCore.SignalInstance):
            raise AttributeError(f'Connect by signature, as in connect("{name}()", slot), which tests can check')
        return _callable(member) if callable(member) else wrap(member)

    def __setattr__(self, name, value):
        target, value = self._target, unwrap(value)
        name = "objectName" if name == "name" else name
        _require_listed(target, name)
        found = _property(target, name)
        if found is True:
            setattr(target, name, value)
        elif not (found and target.setProperty(name, _COERCIONS.get(found.typeName(), unwrap)(value))):
            raise AttributeError(f"{type(target).__name__} has no property {name!r} that takes {value!r}")

    def __eq__(self, other):
        return self._target is unwrap(other)

    def __hash__(self):
        return id(self._target)

    def __repr__(self):
        return f"<{type(self._target).__name__} behind a proxy>"


class ClassProxy:
    """A class: its constructor, static methods and enum values."""

    def __init__(self, kind):
        self._kind = kind

    def __call__(self, *arguments):
        return Proxy(self._kind(*map(unwrap, arguments)))

    def __instancecheck__(self, value):
        return isinstance(unwrap(value), self._kind)

    def __getattr__(self, name):
        _require_listed(self._kind, name)
        member = getattr(self._kind, name)
        return _callable(member) if callable(member) else wrap(member)


def module(name, classes, sources=()):
    """A module of the stand-in `classes`, and of those in `sources` that Slicer has too."""

    def find(class_name):
        if class_name in classes:
            return ClassProxy(classes[class_name])
        for source in sources:
            if hasattr(source, class_name) and not class_name.startswith("_"):
                if api.listing() and class_name not in api.listing()["classes"]:
                    break
                return ClassProxy(getattr(source, class_name))
        raise AttributeError(f"The test host's {name} has no {class_name}")

    made = types.ModuleType(name)
    made.__getattr__ = find
    return made


QT_SOURCES = (QtWidgets, QtGui, QtCore)
