site_name: daskcorr
site_dir: build/manual
strict: true
use_directory_urls: false
theme: {name: readthedocs, highlightjs: false}
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}
hooks: [docs/reference/names.py]
exclude_docs: |
  *.py
  __pycache__/
markdown_extensions: [mkdocs-click, attr_list]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: {returns_multiple_items: false, returns_named_value: false}
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            line_length: 80
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - data.md
  - preprocessing.md
  - choosing.md
  - distances.md
  - clustering.md
  - stability.md
  - enrichment.md
  - results.md
  - images.md
  - training.md
  - figures.md
  - scale.md
  - clusters.md
  - outputs.md
  - interface.md
  - Reference:
      - reference/daskcorr.md
      - reference/nn.md
      - reference/plot.md
      - reference/datasets.md
      - Commands: reference/commands.md
  - benchmarks.md
  - papers.md
  - architecture.md
