"""Make a textured head with blend shapes from a fitted head and its photos or scan."""
