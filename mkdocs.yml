site_name: anybatch
theme: readthedocs
exclude_docs: "*.py"
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [core/src, plugins/farm/src, plugins/futures/src, plugins/dask/src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_signature_annotations: true
            members_order: source
            filters: ["!^_"]
nav:
  - index.md
  - tutorial.md
  - Run a script:
      - scripts.md
      - campaigns.md
      - workers.md
      - ranks.md
  - Run a sheet:
      - sheets.md
      - farm.md
      - reruns.md
  - Run Python:
      - futures.md
      - dask.md
      - snakemake.md
      - hydra.md
  - Work from a laptop:
      - remote.md
  - Find out what happened:
      - troubleshooting.md
      - report.md
  - Set up a site or a backend:
      - administrators.md
      - tickets.md
      - writing-a-backend.md
  - Backends:
      - backends/index.md
      - backends/local.md
      - backends/slurm.md
      - backends/sge.md
      - backends/htcondor.md
      - backends/drmaa.md
      - backends/pbs.md
      - backends/lsf.md
  - Reference:
      - glossary.md
      - jobs.md
      - configuration.md
      - cli.md
      - api.md
      - backend-contract.md
      - conformance.md
      - versions.md
  - Background:
      - architecture.md
      - speed.md
      - faults.md
      - comparison.md
