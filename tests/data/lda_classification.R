# The figures of R in lda_classification.json. Usage: Rscript FILE data.csv, where the
# last column of data.csv is the class. Each line of output is a name and its values.
data <- read.csv(commandArgs(TRUE)[1], header = FALSE)
X <- as.matrix(data[-ncol(data)])
y <- factor(data[[ncol(data)]])
show <- function(name, values) cat(name, sprintf("%.12g", t(values)), "\n")

priors <- list(shares = c(table(y)) / length(y), equal = rep(1 / nlevels(y), nlevels(y)))
for (name in names(priors)) {
  plain <- predict(MASS::lda(X, y, prior = priors[[name]]))
  left_out <- MASS::lda(X, y, prior = priors[[name]], CV = TRUE)
  rows <- order(apply(plain$posterior, 1, max))[1:5]  # the least certain
  show(paste0(name, ".rows"), rows - 1)
  show(paste0(name, ".table"), table(y, plain$class))
  show(paste0(name, ".posteriors"), plain$posterior[rows, ])
  show(paste0(name, ".loo_table"), table(y, left_out$class))
  show(paste0(name, ".loo_posteriors"), left_out$posterior[rows, ])
}
show("log_determinants", MASS::qda(X, y)$ldet)
show("univariate_f", apply(X, 2, function(x) anova(lm(x ~ y))[1, "F value"]))
