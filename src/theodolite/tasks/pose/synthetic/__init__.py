"""Generated people, with exact joints."""
