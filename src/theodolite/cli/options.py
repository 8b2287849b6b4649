"""Flags that several commands share, and the look of their values in the help."""

from pathlib import Path
from typing import Annotated

from tyro.conf import UseAppendAction, arg

Folder = Annotated[Path, arg(metavar="DIR")]
OutputFolder = Annotated[Path, arg(aliases=["-o"], metavar="DIR")]
Count = Annotated[int | None, arg(metavar="N", help_behavior_hint="")]
Number = Annotated[float | None, arg(metavar="X", help_behavior_hint="")]
File = Annotated[Path | None, arg(metavar="FILE", help_behavior_hint="")]
Weights = Annotated[str | None, arg(metavar="WEIGHTS", help_behavior_hint="")]
RightInput = Annotated[Path | None, arg(metavar="RIGHT", help_behavior_hint="")]
LeftInput = Annotated[Path, arg(metavar="LEFT", help_behavior_hint="")]
Device = Annotated[str, arg(metavar="DEVICE")]
Calibration = Annotated[
    tuple[Path, ...], UseAppendAction, arg(metavar="FILE", help_behavior_hint="")
]
Assignments = Annotated[
    tuple[str, ...], UseAppendAction, arg(name="set", metavar="KEY=VALUE", help_behavior_hint="")
]
