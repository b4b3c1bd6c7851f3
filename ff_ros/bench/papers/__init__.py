"""The benchmarks of the two papers, on the data sets that they use."""
