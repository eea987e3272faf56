site_name: covey
site_description: Multi-agent reinforcement learning in JAX
site_dir: build/site
strict: true
use_directory_urls: false  # so that the pages also open from a folder, without a server

hooks: [docs/hooks.py]
exclude_docs: |
  /hooks.py
  __pycache__/
not_in_nav: /repository/
watch: [CHANGELOG.md, src/covey]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # Material would fetch its fonts from another host
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
extra_css: [site.css]

markdown_extensions:
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 4}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: null
            group_by_category: false
            heading_level: 4
            line_length: 90
            members_order: source
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_source: false

nav:
  - Start here: index.md
  - Guides:
      - Your own environment: own-environment.md
      - Your own idea: your-idea.md
      - Tutorial: tutorial.md
  - Using covey:
      - Commands and settings: commands.md
      - Defaults: defaults.md
      - The replay viewer: viewer.md
      - Rules and comparisons: rules.md
      - The run folder: run-folder.md
      - Getting data out: data.md
      - Deployment: deployment.md
  - Algorithms:
      - MAPPO, IPPO and HAPPO: ppo.md
      - MADDPG and SAC: ddpg.md
      - QMIX and Q-learning: value-decomposition.md
      - MAT and Sable: joint.md
      - Networks: networks.md
      - Extending: extending.md
  - Ways to train:
      - Teams: teams.md
      - Self-play: self-play.md
      - Crowds: crowds.md
      - Offline learning: offline.md
      - Costs and conditions: conditions.md
  - Environments:
      - Particle scenarios: environments.md
      - StarCraft battles: battles.md
      - Foraging and the warehouse: grids.md
      - Other packages: packages.md
      - Simulators: simulators.md
  - Experiments:
      - Seeds, sweeps and reports: experiments.md
      - Confidence intervals: statistics.md
      - On a GPU: gpu.md
      - Sweeps on Ray: clusters.md
      - Under SLURM: slurm.md
  - Measurements:
      - Results: results.md
      - The MADDPG paper: maddpg-paper.md
  - Reference:
      - Python API: api.md
      - Glossary: glossary.md
      - Limits: limits.md
      - Architecture: architecture.md
      - Changelog: CHANGELOG.md
