"""A case-control study of ten markers along a chromosome, of which the third and the eighth are causal."""

import numpy as np

from permforest import study

positions = np.arange(10)
design = study.Design(
    coefficients=np.isin(positions, [2, 7]) * 0.6,
    correlation=0.8 ** np.abs(np.subtract.outer(positions, positions)),
    noise=1,
    outcome="binary",
    rows=1000,
    mtry=[2, 5],
    replicates=20,
    trees=100,
)
tables = study.run(design, "results/binary-markers")
print(tables["conditional"].round(4).to_string(index=False))
