"""Times every public function, estimator and command beside other libraries.

Each `cases_*` module registers contests; `python -m tools.breadth` runs them.
"""
