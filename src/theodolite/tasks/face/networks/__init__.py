"""The networks that find faces and tell their shapes, and the FLAME head."""
