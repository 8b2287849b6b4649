"""DSINE (Bae and Davison, 2024), as published."""
