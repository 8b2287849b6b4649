"""`theodolite surface`."""

from json import dumps
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import arg

from theodolite.cli import options


def surface(
    cloud: Annotated[Path, options.shown_as("CLOUD")],
    /,
    *,
    output: Annotated[Path, arg(aliases=["-o"], metavar="MESH")],
    method: Literal["spectral", "fit", "network"] = "spectral",
    trim: bool = False,
    ground: bool = False,
    viewpoint: Annotated[str | None, options.shown_as("X,Y,Z")] = None,
    up: Annotated[Literal["z", "-y"] | None, options.shown_as("{z,-y}")] = None,
    columns: Annotated[str | None, options.shown_as("X,Y,Z")] = None,
    cell: Annotated[float | None, options.shown_as("SIZE")] = None,
    max_faces: options.Count = None,
    json: bool = False,
    picture: bool = False,
    weights: options.Weights = None,
    device: options.Device = "auto",
    assignments: options.Assignments = (),
) -> int:
    """Turn a point cloud into a mesh. The points do not need normals.

    Args:
        cloud: A PLY, PCD, XYZ, PTS, CSV, OBJ, OFF, NPY, LAS, LAZ or E57 file.
        output: A .ply, .obj, .stl or .glb file.
        method: spectral takes seconds. fit (minutes) and network are from Shape As Points.
        trim: Remove surface that is far from the points. Use it for partial scans.
        ground: Close an object on open ground, such as a stockpile, and report cut and fill.
        viewpoint: Where the sensor stood. With --trim, faces turn to it. Default: from the file.
        up: The axis that points up, for --ground, GLB files and pictures. Default: from the file.
        columns: A table's x, y and z columns, by header or counted from 1, such as 2,3,4.
        cell: The size of the smallest detail, in the cloud's units. Default: automatic.
        max_faces: Simplify the mesh to at most this many faces. A closed mesh stays closed.
        json: Print the measurements as one JSON object.
        picture: Also write a preview, NAME-picture.png.
        weights: For network: a model file, a run, hf://OWNER/REPO/FILE or a published checkpoint.
        device: auto, cpu, cuda, cuda:N or mps.
        assignments: Change a setting of fit or network, such as resolution=256.
    """
    from theodolite.core.files import refuse_overwriting
    from theodolite.core.threads import together
    from theodolite.io.meshes import check_mesh_path
    from theodolite.tasks.surface.predictor import Surface

    check_mesh_path(output)
    refuse_overwriting([output], [cloud])
    settings = None
    if assignments:  # Its parser is slow to import.
        from theodolite.core.settings import parse_assignments

        settings = parse_assignments(assignments)
    result = Surface(
        method=method,
        trim=trim,
        ground=ground,
        cell=cell,
        max_faces=max_faces,
        weights=weights,
        device=device,
        settings=settings,
        viewpoint=viewpoint,
        up=up,
        columns=columns,
    ).predict(cloud)
    _, figures = together(lambda: result.save(output, picture=picture), result.figures)
    print(dumps(figures) if json else f"{output}\n{result.summary()}")
    return 0
