"""Flags that several commands share, and how the help shows their values."""

from pathlib import Path
from typing import Annotated, Any, Literal

from tyro.conf import UseAppendAction, arg


def shown_as(metavar: str, **more: Any) -> Any:
    """An annotation that names a flag's value in the help, and hides the flag's default."""
    return arg(metavar=metavar, help_behavior_hint="", **more)


Task = Literal["stereo", "surface", "normals", "pose", "face"]

Inputs = Annotated[tuple[Path, ...], shown_as("INPUT [INPUT ...]")]
LeftInput = Annotated[Path, shown_as("LEFT")]
RightInput = Annotated[Path | None, shown_as("RIGHT")]
Folder = Annotated[Path, arg(metavar="DIR")]
Output = Annotated[Path, arg(aliases=["-o"], metavar="OUT")]
OutputFolder = Annotated[Path, arg(aliases=["-o"], metavar="DIR")]
Count = Annotated[int | None, shown_as("N")]
Number = Annotated[float | None, shown_as("X")]
File = Annotated[Path | None, shown_as("FILE")]
HeadModel = Annotated[Path | None, shown_as("PATH")]
Weights = Annotated[str | None, shown_as("WEIGHTS")]
Intrinsics = Annotated[str | None, shown_as("FX,FY,CX,CY")]
Device = Annotated[str, arg(metavar="DEVICE")]
Calibration = Annotated[tuple[Path, ...], UseAppendAction, shown_as("FILE")]
Assignments = Annotated[tuple[str, ...], UseAppendAction, shown_as("KEY=VALUE", name="set")]
Split = Annotated[Literal["all", "train", "val", "test"] | None, shown_as("{all,train,val,test}")]
