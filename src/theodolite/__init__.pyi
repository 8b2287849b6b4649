from .core.errors import TheodoliteError as TheodoliteError
from .core.errors import TheodoliteWarning as TheodoliteWarning
from .geometry.camera import Camera as Camera
from .geometry.cloud import PointCloud as PointCloud
from .geometry.rig import Rig as Rig
from .inference.batch import BatchReport as BatchReport
from .pipelines.run_demo import demo as demo
from .pipelines.scan.predictor import Scan as Scan
from .pipelines.scan.result import FramePose as FramePose
from .pipelines.scan.result import ScanResult as ScanResult
from .pipelines.scene.predictor import Scene as Scene
from .pipelines.scene.result import SceneResult as SceneResult
from .tasks.face.predictor import Face as Face
from .tasks.face.result import FaceResult as FaceResult
from .tasks.normals.predictor import Normals as Normals
from .tasks.normals.result import NormalsResult as NormalsResult
from .tasks.pose.predictor import Pose as Pose
from .tasks.pose.result import PoseResult as PoseResult
from .tasks.stereo.chessboard import calibrate as calibrate
from .tasks.stereo.predictor import Stereo as Stereo
from .tasks.stereo.result import StereoResult as StereoResult
from .tasks.surface.predictor import Surface as Surface
from .tasks.surface.result import SurfaceResult as SurfaceResult

__version__: str
