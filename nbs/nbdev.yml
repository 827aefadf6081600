project:
  output-dir: _docs

website:
  title: "covshift_nb"
  site-url: "/"
  description: "Diagnose, measure and correct covariate shift"
  repo-branch: main
  repo-url: ""

format-links:
  - html
  - format: commonmark
    text: Markdown
