# nbdev also writes nbdev.yml and insists on finding it. It is not included here: it describes a
# hosted site and repository.
project:
  type: website
  output-dir: _docs

format:
  html:
    theme: [cosmo, styles.scss]
    toc: true
    # Browsers draw MathML themselves, so formulas need no script from the network.
    html-math-method: mathml
    code-overflow: scroll
    tbl-colwidths: false
    grid:
      sidebar-width: 270px
      body-width: 880px
      margin-width: 220px

filters: [readme_links.lua]

website:
  title: covshift_nb
  page-navigation: true
  search:
    location: sidebar
    type: overlay
  sidebar:
    style: docked
    collapse-level: 1
    # Within a part, chapters follow the numbers of their files.
    contents:
      - text: Overview
        href: index.ipynb
      - section: Guides
        contents: guides/*.ipynb
      - section: Weights
        contents: ratios/*.ipynb
      - section: Learners
        contents: learners/*.ipynb
      - section: Assessment
        contents: assess/*.ipynb
      - section: The whole job
        contents: workflow/*.ipynb
      - section: The report
        contents: report/*.ipynb
      - section: Feature selection
        contents: filters/*.ipynb
      - section: Experiments
        contents: experiments/*.ipynb
      - section: Data
        contents: datasets/*.ipynb
      - section: Tables
        contents: tables/*.ipynb
      - section: The core
        contents: core/*.ipynb
      - section: Files
        contents: io/*.ipynb
      - section: The command line
        contents: cli/*.ipynb
      - section: Benchmarks
        contents: benchmarks/*.ipynb
      - reference.qmd
