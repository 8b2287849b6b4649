"""Dense landmarks with uncertainty (Wood et al., 2022), which the head is fitted to."""
