"""The networks of Shape As Points."""
