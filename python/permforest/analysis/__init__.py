"""The whole analysis of one table, which `permforest report` writes as one page."""
