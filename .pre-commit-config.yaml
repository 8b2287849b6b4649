# The hooks use the project's own environment, so their versions are those of constraints.txt.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff and mypy
        entry: make lint
        language: system
        types_or: [python, pyi]
        pass_filenames: false
      - id: docs
        name: the manual builds
        entry: make docs
        language: system
        files: ^(docs/|mkdocs\.yml$)
        pass_filenames: false
