site_name: Theodolite
site_description: 3D geometry from ordinary cameras, on an ordinary computer
strict: true
use_directory_urls: false # So that the site also works when it is opened from a folder.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # Pages fetch nothing from other hosts.
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

hooks: [docs/api_hook.py]
exclude_docs: |
  *.py
  __pycache__/

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: { warn_missing_types: false }
            heading_level: 3
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            members_order: source
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Overview: index.md
  - Tasks:
      - Stereo depth: stereo.md
      - Surfaces: surface.md
      - Normals: normals.md
      - Pose: pose.md
      - Motion capture: mocap.md
      - Other pose models: pose-models.md
      - Heads: face.md
      - Whole scenes: scene.md
      - Scanning: scan.md
  - Guides:
      - Training: training.md
      - Installing and deploying: deploying.md
      - Developing: developing.md
  - Reference:
      - Python API: api.md
      - Research API: api-research.md
      - Conventions and formats: formats.md
      - Benchmarks: benchmarks.md
      - Licences: licences.md
  - Model cards:
      - Stereo: stereo-model-card.md
      - Normals: normals-model-card.md
      - Pose: pose-model-card.md
      - Heads: face-model-card.md
