"""Pipelines that combine several tasks, their HTML report, and the demo."""
