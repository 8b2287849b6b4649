"""Track people through a video: follow them, keep their IDs, and choose their joints along time."""
