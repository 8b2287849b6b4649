"""Pictures: of results, and of generated scenes to train on."""
