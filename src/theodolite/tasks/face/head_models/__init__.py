"""Statistical models of the human head: the default one, FLAME and a test mannequin."""
