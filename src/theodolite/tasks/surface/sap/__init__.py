"""Shape As Points (Peng et al., 2021), as published."""
