"""Run one meshing method in its own process: `ours`, `pymeshlab` or `open3d`.

`pymeshlab CLOUD MESH` meshes one file and exits.
"""

import os
import sys
import time

import numpy as np
from measuring import peak_megabytes, serve


def ours(points, **_):
    from theodolite import Surface

    mesh = Surface().predict(points)
    return mesh.vertices, mesh.faces


def pymeshlab(points, neighbours, depth):
    import pymeshlab

    meshes = pymeshlab.MeshSet()
    meshes.add_mesh(pymeshlab.Mesh(points))
    screened_poisson(meshes, neighbours, depth)
    return meshes.current_mesh().vertex_matrix(), meshes.current_mesh().face_matrix()


def pymeshlab_files(source, out):
    import pymeshlab

    meshes = pymeshlab.MeshSet()
    meshes.load_new_mesh(source)
    screened_poisson(meshes, neighbours=10, depth=8)
    meshes.save_current_mesh(out)


def screened_poisson(meshes, neighbours, depth):
    meshes.compute_normal_for_point_clouds(k=neighbours)
    meshes.generate_surface_reconstruction_screened_poisson(depth=depth, threads=os.cpu_count())


def open3d(points, neighbours, depth):
    import open3d

    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    cloud.estimate_normals(open3d.geometry.KDTreeSearchParamKNN(neighbours))
    cloud.orient_normals_consistent_tangent_plane(10)
    mesh, _ = open3d.geometry.TriangleMesh.create_from_point_cloud_poisson(cloud, depth=depth)
    return np.asarray(mesh.vertices), np.asarray(mesh.triangles)


def remove_outliers(points):
    """Apply Open3D's statistical filter. Both peers use it, as PyMeshLab's removes too few."""
    import open3d

    cloud = open3d.geometry.PointCloud(open3d.utility.Vector3dVector(points))
    return np.asarray(cloud.remove_statistical_outlier(20, 1.0)[0].points)


def main(method):
    # The peers print from C++. Keep that out of standard output, which carries the answers.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    def answer(file, out, filtered, **settings):
        points = np.load(file)
        began = time.perf_counter()
        vertices, faces = method(remove_outliers(points) if filtered else points, **settings)
        seconds = time.perf_counter() - began
        np.savez(out, vertices=vertices, faces=faces)
        return {"seconds": seconds, "peak": peak_megabytes()}

    serve(answer)


if __name__ == "__main__":
    if len(sys.argv) == 4:
        pymeshlab_files(*sys.argv[2:])
    else:
        main({method.__name__: method for method in (ours, pymeshlab, open3d)}[sys.argv[1]])
