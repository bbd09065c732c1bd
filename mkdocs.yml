site_name: eligo
site_dir: build/site/html
# So that the site can be read from a folder, without a server.
use_directory_urls: false

# Every page of docs/ needs a line here. scripts/mkdocs_hooks.py adds the reference.
nav:
  - Start:
      - index.md
      - install.md
      - tutorial.md
      - from-stable-baselines3.md
      - tutorial.md
      - from-stable-baselines3.md
      - command-line.md
      - sources.md
      - limits.md
  - Learners:
      - learners.md
      - defaults.md
      - saving.md
      - saving.md
      - limits.md
      - Algorithms:
          - algorithms/reinforce.md
          - algorithms/actor-critic.md
          - algorithms/n-step-actor-critic.md
          - algorithms/average-reward.md
          - algorithms/all-actions.md
          - algorithms/batch-reinforce.md
          - algorithms/batch-actor-critic.md
          - algorithms/ppo.md
          - algorithms/q-prop.md
          - algorithms/sarsa.md
          - algorithms/dqn.md
          - algorithms/fitted-iteration.md
  - Environments:
      - environments.md
      - compiled-environments.md
      - finite-models.md
      - logged-data.md
  - Parts:
      - functions.md
      - networks.md
      - returns.md
      - batches.md
      - estimators.md
  - Experiments:
      - experiments.md
      - pictures.md
  - Examples:
      - examples/stock-control.md
      - examples/lunar-lander.md
      - examples/logged-decisions.md
      - examples/lunar-lander.md
  - Project:
      - performance.md
      - architecture.md
      - contributing.md
      - changelog.md

not_in_nav: /source/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.tabs, content.code.copy]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true
      # The anchors that repository hosts make.
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } }

hooks: [scripts/mkdocs_hooks.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false
            # Docstrings describe several arguments in one entry, and those of `**settings`.
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            extensions: [scripts/mkdocs_hooks.py:FencedExamples]
            filters: ["!^_", "^__call__$"]
            heading_level: 1
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
