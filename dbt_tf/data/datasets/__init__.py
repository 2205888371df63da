"""From the layouts of data sets to labelled examples."""
