"""The interface that plugins are written against."""

from tensel.lower.selector import LINEAR_STORAGES, Selector, selector
from tensel.lower.tensor.argument import TensorArg
from tensel.model.dlpack import DlpackArray
from tensel.plugins.backend import ArrayLibrary, Backend
from tensel.plugins.bridge import Bridge, Link, Route
from tensel.plugins.driver import (
    Bytes,
    Command,
    Download,
    Driver,
    Program,
    Resource,
    Signal,
    Triple,
    Wrapped,
)
from tensel.plugins.hooks import hookimpl
from tensel.plugins.importer import Importer
from tensel.plugins.registry import register, unregister
from tensel.plugins.runner import CRunner, Runner

__all__ = [
    "LINEAR_STORAGES",
    "ArrayLibrary",
    "Backend",
    "Bridge",
    "Bytes",
    "CRunner",
    "Command",
    "DlpackArray",
    "Download",
    "Driver",
    "Importer",
    "Link",
    "Program",
    "Resource",
    "Route",
    "Runner",
    "Selector",
    "Signal",
    "TensorArg",
    "Triple",
    "Wrapped",
    "hookimpl",
    "register",
    "selector",
    "unregister",
]
