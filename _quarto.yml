# The site's settings. `make docs` renders a copy of nbs/ with them, from the notebooks' stored outputs.
project:
  type: website
  output-dir: _site
  resources: [fonts, site.js, search, downloads]

execute:
  enabled: false

format:
  html:
    # Without "smart", quotes and dashes in prose stay as a program needs them.
    from: markdown-smart
    theme: default
    css: styles.css
    toc: true
    lightbox: true
    # Browsers typeset MathML themselves, so equations need no script and no network.
    html-math-method: mathml
    code-overflow: scroll
    code-copy: true
    grid:
      sidebar-width: 240px
      body-width: 1000px
      margin-width: 190px

website:
  title: ppcnb
  page-navigation: false  # tools/reading.py leads from page to page
  search: false  # tools/book.py adds Pagefind, which searches by words
  sidebar:
    style: docked
    collapse-level: 1
    contents:
      - index.ipynb
      - section: 0. Foundations
        contents: 0_foundations
      - section: 1. Models
        contents: 1_models
      - section: 2. Metacorrelations
        contents: 2_metacorrelations
      - section: 3. Scoring correlations
        contents: 3_xll
      - section: 4. Choosing what to measure
        contents: 4_tal
      - section: 5. Studies and results
        contents: 5_experiments
      - section: 6. Guides and reference
        contents: 6_guides
      - section: 7. The planner
        contents: 7_planner
      - section: 8. Tables and other libraries
        contents: 8_inputs
      - section: 9. Internals
        contents: 9_internals
