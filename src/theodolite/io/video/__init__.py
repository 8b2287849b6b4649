"""Read and write video one frame at a time, with PyAV."""

from theodolite.io.video.reader import VIDEO_SUFFIXES, Video, is_video
from theodolite.io.video.writer import Write, writing_video

__all__ = ["VIDEO_SUFFIXES", "Video", "Write", "is_video", "writing_video"]
