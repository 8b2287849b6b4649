"""Files in and out. Every convention of a format is converted here and nowhere else."""
