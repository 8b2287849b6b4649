from .reader import Video
from .suffixes import VIDEO_SUFFIXES, is_video
from .writer import Write, writing_video

__all__ = ["VIDEO_SUFFIXES", "Video", "Write", "is_video", "writing_video"]
