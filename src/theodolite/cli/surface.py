"""`theodolite surface`."""

from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from tyro.conf import arg

from theodolite.cli import options

if TYPE_CHECKING:
    from theodolite.tasks.surface.result import SurfaceResult


def surface(
    cloud: Annotated[Path, arg(metavar="CLOUD", help_behavior_hint="")],
    /,
    *,
    output: Annotated[Path, arg(aliases=["-o"], metavar="MESH")],
    method: Literal["spectral", "fit", "network"] = "spectral",
    trim: bool = False,
    ground: bool = False,
    cell: Annotated[float | None, arg(metavar="SIZE", help_behavior_hint="")] = None,
    max_faces: options.Count = None,
    json: bool = False,
    picture: bool = False,
    weights: options.Weights = None,
    device: options.Device = "auto",
    assignments: options.Assignments = (),
) -> int:
    """Turn a point cloud into a mesh. It needs no normals.

    Args:
        cloud: A PLY, PCD, XYZ, PTS, CSV, OBJ, OFF, NPY, LAS, LAZ or E57 file.
        output: A .ply, .obj, .stl or .glb file.
        method: spectral takes seconds. fit (minutes) and network are Shape As Points'.
        trim: Remove what is far from the points. For scans that see only part of a surface.
        ground: Close what stands on open ground, such as a stockpile, against that ground.
        cell: The detail to resolve, in the cloud's units. Unset: what the points can bear.
        max_faces: Simplify to at most so many. A closed mesh stays closed.
        json: Print the figures as one JSON object.
        picture: Also write a picture to look at, NAME-picture.png.
        weights: For network: a model file, a run, hf://OWNER/REPO/FILE or a published checkpoint.
        device: auto, cpu, cuda, cuda:N or mps.
        assignments: Change a setting of fit or network, such as resolution=256.
    """
    from theodolite.core.files import refuse_overwriting, write_atomically
    from theodolite.core.settings import parse_assignments
    from theodolite.io.images import encode_png
    from theodolite.io.meshes import check_mesh_path, encode_mesh
    from theodolite.tasks.surface.predictor import Surface

    check_mesh_path(output)
    refuse_overwriting([output], [cloud])
    result = Surface(
        method=method,
        trim=trim,
        ground=ground,
        cell=cell,
        max_faces=max_faces,
        weights=weights,
        device=device,
        settings=parse_assignments(assignments),
    ).predict(cloud)
    files = {output: encode_mesh(result, output, up=result.up)}
    if picture:
        files[output.with_name(f"{output.stem}-picture.png")] = encode_png(result.picture())
    write_atomically(files)
    print(dumps(result.figures()) if json else f"{output}\n{summarise(result)}")
    return 0


def summarise(result: "SurfaceResult") -> str:
    """The figures, a few to a line."""
    left_out = [f"{result.dropped:,} rows that are not finite dropped"] * bool(result.dropped)
    left_out += [f"{result.strays:,} strays left out"] * bool(result.strays)
    if result.volume is not None:
        volume = f"{result.volume:.5g} +/- {result.volume_uncertainty:.2g}"
    elif not result.closed:
        volume = "none, as the mesh is open"
    else:
        cause = f"{result.unsupported:.0%} of the surface is far from any point"
        volume = (
            f"withheld: {cause if result.unsupported > 0.02 else 'the shape is too thin to tell'}."
            "\n            Use --trim for an open scan, or --ground for a shape on open ground."
        )
    parts = "1 part" if result.parts == 1 else f"{result.parts} parts"
    lines = {
        "points": ", ".join([f"{result.points:,}", *left_out]),
        "mesh": f"{'closed' if result.closed else 'open'}, {parts}, {len(result.faces):,} faces",
        "cell": f"{result.cell:.3g} (all figures are in the cloud's units)",
        "distance": f"from points to mesh: median {result.distance:.2g}, "
        f"95% within {result.distance_95:.2g}",
        "area": f"{result.area:.5g}",
        "volume": volume,
    }
    return "\n".join(f"  {name:<10}{text}" for name, text in lines.items())
