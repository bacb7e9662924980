"""`Runner`: the program that goes into each bundle of a target, and runs it without Python."""

import abc
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from tensel.model import DeviceInfo, Quirk


class Runner(abc.ABC):
    """A backend lists its own. A target needs none to be exported.

    Attributes:
        targets: Those that it runs.
        optional: Features that it asks its device for. A launch gets a variant for each set of
            them that its source can use.
        quirks: Those that give wrong values on any driver that it may meet. All that is exported
            for a preset is guarded against them.
    """

    targets: Collection[str]
    optional: Sequence[str] = ()
    quirks: Collection[Quirk] = ()

    @abc.abstractmethod
    def files(self) -> Mapping[str, str]:
        """The text of each, by its name."""

    def with_features(self, info: DeviceInfo, features: Collection[str]) -> DeviceInfo:
        """A device that also has some of the `optional` features."""
        return info

    def features_of(self, source: str) -> Sequence[str]:
        """Those that a device needs for it."""
        return ()


class CRunner(Runner):
    """`tensel.c` and `tensel.h`, from core's parts and the `api.c` and `api.h` in a folder."""

    def __init__(
        self, targets: Collection[str], folder: Path, quirks: Collection[Quirk] = ()
    ) -> None:
        self.targets, self._folder, self.quirks = targets, folder, quirks

    def files(self) -> Mapping[str, str]:
        """The two."""

        def text(name: str) -> str:
            folder = self._folder if name.startswith("api") else Path(__file__).parent
            return (folder / name).read_text("utf-8")

        return {
            "tensel.h": text("tensel.h").replace('#include "api.h"\n', text("api.h")),
            "tensel.c": "\n".join(map(text, ["json.c", "plan.c", "api.c", "pipeline.c"])),
        }
