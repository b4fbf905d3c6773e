site_name: esseen
strict: true
# tools/manual.py adds the README, the changelog, the examples and the reference.
hooks: [tools/manual.py]

nav:
  - Start: index.md
  - Tutorials:
      - Testing a library: tutorials/library.md
      - Finding a bug by search: tutorials/search.md
      - A simulation study: tutorials/simulation.md
      - A report to hand in: tutorials/validation.md
      - Examples: examples.md
  - Making claims:
      - studies.md
      - checks.md
      - searching.md
      - verdicts.md
      - samplers.md
      - MCMC and particles: mcmc.md
      - experiments.md
  - Runs and reports:
      - running.md
      - reports.md
      - Pull requests: pull-requests.md
      - regression.md
      - scaling.md
  - Your data:
      - files.md
      - fit.md
  - Kernels and theorems:
      - kernels.md
      - theorems.md
      - SGDCT: sgdct.md
      - Long-run means: ergodic.md
      - fractional.md
      - American options: american.md
  - Reference: []
  - glossary.md
  - About:
      - bugs.md
      - comparison.md
      - methods.md
      - calibration.md
      - benchmarks.md
      - changelog.md
      - development.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  # The theme would fetch its fonts from a network.
  font: false
  features: [content.code.copy, navigation.footer, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey}

extra_css: [assets/manual.css]
extra_javascript: [assets/search.js]
extra:
  generator: false
  # The offline plugin fetches a script of this name from a network, unless one is listed here.
  polyfills: [assets/iframe-worker.js]

markdown_extensions:
  # A star within a formula, as in theta*x, starts no emphasis.
  - pymdownx.betterem: {smart_enable: all}
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  # A dot splits words too, so that `checks.coverage` and `coverage` find the same entry.
  - search: {separator: '[\s\-]+|\.(?!\d)'}
  - offline
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_section_style: list
            # Several options may share one entry, and some arrive as keywords.
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            inherited_members: true
            line_length: 88
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
