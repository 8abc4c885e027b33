# Prints the test rows of a published freMTPL2freq split: Rscript draw_split.R ROWS SEED
arguments <- as.integer(commandArgs(trailingOnly = TRUE))
suppressWarnings(RNGversion("3.5.0"))
set.seed(arguments[[2]])
learning <- sample(arguments[[1]], round(0.9 * arguments[[1]]))
cat(setdiff(seq_len(arguments[[1]]), learning), sep = "\n")
