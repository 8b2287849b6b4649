"""Worlds and people, made at random for several tasks to train on. Metres, y up."""
