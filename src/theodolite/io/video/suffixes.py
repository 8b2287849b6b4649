"""Tell a video by its name, with no import of PyAV."""

from pathlib import Path

VIDEO_SUFFIXES = (
    *(".mp4", ".mov", ".m4v", ".3gp", ".avi", ".mkv", ".webm", ".wmv", ".flv", ".ogv", ".mxf"),
    *(".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".h264", ".h265", ".hevc", ".y4m"),
)


def is_video(path: Path) -> bool:
    """Whether the file's suffix is that of a video."""
    return path.suffix.lower() in VIDEO_SUFFIXES
