"""`theodolite scene`."""

from typing import Annotated

from tyro.conf import arg

from theodolite.cli import options
from theodolite.core.files import check_folder


def scene(
    left: options.LeftInput,
    right: options.RightInput = None,
    /,
    *,
    output: options.OutputFolder,
    calibration: options.Calibration = (),
    max_depth: Annotated[float | None, options.shown_as("METRES")] = None,
    max_faces: Annotated[int, arg(metavar="N")] = 300_000,
    device: options.Device = "auto",
) -> int:
    """Turn one stereo pair into depth, a cloud, normals, a mesh and skeletons, all in metres.

    Args:
        left: The left image, or one image that holds both views.
        right: The right image.
        output: The folder for the results and their report.html.
        calibration: The cameras' calibration. Repeat it if there are two files.
        max_depth: Leave more distant points out of the mesh. Default: five times the median depth.
        max_faces: The maximum number of faces in the mesh.
        device: auto, cpu, cuda, cuda:N or mps.
    """
    from theodolite.pipelines.scene.predictor import Scene

    check_folder(output)
    predictor = Scene(
        calibration=calibration, device=device, max_depth=max_depth, max_faces=max_faces
    )
    result = predictor.predict(left, right)
    result.save(output)
    print(result.stereo.summary())
    if result.mesh is not None:
        print(
            f"a mesh of {len(result.mesh.faces):,} faces and {result.mesh.area:.3g} square metres"
        )
    if result.people is not None:
        print(result.people.summary())
    print(f"Open {output / 'report.html'}")
    return 0
