## ----include = FALSE----------------------------------------------------------
knitr::opts_chunk$set(collapse = TRUE, comment = "#>", fig.width = 6.5, fig.height = 4, message = FALSE)


## -----------------------------------------------------------------------------
library(rsmtune)

agree <- function(ours, theirs) {
  gap <- max(abs(as.vector(as.matrix(ours)) - as.vector(as.matrix(theirs))), na.rm = TRUE)
  stopifnot(gap < 1e-6)
  "They agree to 1e-6."
}


## -----------------------------------------------------------------------------
first <- with_coding(rsm::ChemReact1, list(Time = c(80, 90), Temp = c(170, 180)))
plane <- fit_surface(Yield ~ FO(Time, Temp), first)
summary(plane)
steepest_path(plane, c(1, 5), descent = FALSE)


## -----------------------------------------------------------------------------
tail(add_star(first, center = 3), 7)


## -----------------------------------------------------------------------------
both <- join_designs(first, rsm::ChemReact2)
curved <- fit_surface(Yield ~ block + SO(Time, Temp), both)
summary(curved)

best <- best_point(curved, maximize = TRUE)
predict(curved, data.frame(Time = best$Time_natural, Temp = best$Temp_natural, block = 1:2), interval = "prediction")
contour(curved, image = TRUE)


## -----------------------------------------------------------------------------
coded <- rsm::coded.data(rsm::ChemReact, x1 ~ (Time - 85) / 5, x2 ~ (Temp - 175) / 5)
FO <- rsm::FO
TWI <- rsm::TWI
PQ <- rsm::PQ
SO <- rsm::SO
their_plane <- rsm::rsm(Yield ~ FO(x1, x2), coded[1:7, ])
theirs <- rsm::rsm(Yield ~ Block + SO(x1, x2), coded)

agree(anova(plane), summary(their_plane)$lof)
agree(steepest_path(plane, 1, descent = FALSE)[c("Time", "Temp")], summary(their_plane)$sa)
agree(tidy(curved)[-1], coef(summary(theirs)))
agree(anova(curved), summary(theirs)$lof)
agree(confint(curved), confint(theirs))
agree(predict(curved, interval = "confidence")[1:3], predict(theirs, interval = "confidence"))
agree(rt_canonical(curved)$stationary_point_natural, rsm::code2val(rsm::xs(theirs), rsm::codings(coded)))


## -----------------------------------------------------------------------------
shape <- list(A = c(11.8, 13), R = c(2.26, 2.78), W = c(1, 1.5), L = c(1.5, 2.5))
flights <- with_coding(rsm::decode.data(rsm::heli), shape)
flight <- fit_surface(ave ~ block + SO(A, R, W, L), flights)
summary(flight)


## ----fig.height = 5-----------------------------------------------------------
canonical_path(flight, c(-2, 0, 2), descent = FALSE)
steepest_path(flight, 1:2, descent = FALSE)
contour(flight, at = rt_canonical(flight)$stationary_point_natural, image = TRUE)
persp(flight, ~ R + L)


## -----------------------------------------------------------------------------
spread <- fit_surface(logSD ~ block + FO(A, R, W, L), flights)
t(best_compromise(list(flight, spread), list(ave = "maximize", logSD = "minimize")))


## -----------------------------------------------------------------------------
theirs <- rsm::rsm(ave ~ block + SO(x1, x2, x3, x4), rsm::heli)
axes <- rsm::canonical(theirs)

agree(tidy(flight)[-1], coef(summary(theirs)))
agree(anova(flight), summary(theirs)$lof)
agree(residuals(flight), residuals(theirs))
agree(rt_canonical(flight)$eigenvalues, axes$eigen$values)
agree(abs(rt_canonical(flight)$eigenvectors), abs(axes$eigen$vectors))
agree(canonical_path(flight, 0)[names(shape)], axes$xs)

