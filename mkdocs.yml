site_name: daskcorr
site_dir: build/manual
strict: true
use_directory_urls: false
theme: {name: readthedocs, highlightjs: false}
validation: {omitted_files: warn, anchors: warn, unrecognized_links: warn}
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
  - benchmarks.md
  - papers.md
  - architecture.md
