"""CRD-Fusion (Fan, Jeon and Fidan, 2022), as published."""
