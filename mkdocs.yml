site_name: langgraph-bandit
site_description: A LangGraph router node that learns which agent should get each task.

theme:
  name: material
  features:
    - content.code.copy
    - navigation.sections

nav:
  - Quick start: index.md
  - Concepts: concepts.md
  - Guides:
      - The node: node.md
      - Rewards: rewards.md
      - Judges: judges.md
      - The report: report.md
      - Move over in shadow mode: shadow-mode.md
      - Conversations and teams: conversations.md
      - Costs: costs.md
      - Budgets and limits: budgets.md
      - Panels: panels.md
      - Cascades: cascades.md
      - Middleware: middleware.md
      - Text and features: features.md
      - Replay a table: replay.md
      - Testing: testing.md
      - Examples: examples.md
      - Operations: operations.md
  - Policies:
      - Choosing a policy: policies.md
      - The default policy: default-policy.md
  - Benchmarks:
      - Quality and speed: benchmark.md
      - Subsets and constraints: benchmark-subsets.md
      - Cascades: benchmark-cascade.md
      - Estimates: benchmark-estimates.md
      - Conversations: benchmark-conversations.md
      - Load: benchmark-load.md
  - Reference:
      - API: api.md
      - Architecture: architecture.md

exclude_docs: results/*.md

markdown_extensions:
  - tables
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets:
      base_path: ["."]
      check_paths: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
