"""Flags that several commands share, and the look of their values in the help."""

from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import UseAppendAction, arg

Task = Literal["stereo", "surface", "normals", "pose", "face"]

Inputs = Annotated[tuple[Path, ...], arg(metavar="INPUT [INPUT ...]", help_behavior_hint="")]
Folder = Annotated[Path, arg(metavar="DIR")]
Output = Annotated[Path, arg(aliases=["-o"], metavar="OUT")]
OutputFolder = Annotated[Path, arg(aliases=["-o"], metavar="DIR")]
Count = Annotated[int | None, arg(metavar="N", help_behavior_hint="")]
Number = Annotated[float | None, arg(metavar="X", help_behavior_hint="")]
File = Annotated[Path | None, arg(metavar="FILE", help_behavior_hint="")]
HeadModel = Annotated[Path | None, arg(metavar="PATH", help_behavior_hint="")]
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
Split = Annotated[
    Literal["all", "train", "val", "test"] | None,
    arg(metavar="{all,train,val,test}", help_behavior_hint=""),
]
