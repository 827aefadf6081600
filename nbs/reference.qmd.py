"""---
title: Index of names
description: Everything that `import covshift_nb as cs` gives you
---"""

from tools.book import index_of_names

print(
    index_of_names(
        {
            "workflow": "The whole job",
            "assess": "Assessment",
            "report": "Pictures",
            "ratios": "Weights",
            "learners": "Learners",
            "filters": "Feature selection",
            "tables": "Frames and pipelines",
            "core": "Checks and warnings",
            "datasets": "Data",
            "experiments": "Experiments",
        }
    )
)
