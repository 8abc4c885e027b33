# Prices from rating tables in plain R. docs/tariff.md states the rules that this follows.

plain_prices <- function(tables, rows, rate) {
  if (is.null(tables[["peril"]])) {
    return(peril_prices(tables, rows, rate))
  }
  if (anyNA(perils <- as_text(tables$peril))) refuse("A row of the rating tables names no `peril`.", call = NULL)
  Reduce(`+`, lapply(split(tables, tolower(perils)), peril_prices, rows, rate))
}

peril_prices <- function(tables, rows, rate) {
  heading <- intersect(c("relativity", "addition"), names(tables))
  if (!length(heading) || sum(tables[["table"]] == "base", na.rm = TRUE) != 1) {
    refuse("Rating tables need a `relativity`, and one row of the `table` \"base\".", call = NULL)
  }
  adds <- heading[[1]] == "addition"
  values <- suppressWarnings(as.numeric(tables[[heading[[1]]]]))
  if (length(bad <- which(!is.finite(values) | (!adds & values <= 0)))) {
    refuse(sprintf("Row %d of the rating tables has no valid %s.", bad[[1]], heading[[1]]), call = NULL)
  }
  is_base <- tables$table == "base"
  fact <- function(name) if (name %in% names(tables)) as_text(tables[[name]][is_base]) else NA
  link <- link_of(fact("rule"))
  effects <- if (adds) values else log(values)
  eta <- rep(effects[is_base], nrow(rows))
  for (own in split(which(!is_base), tables$table[!is_base])) {
    eta <- eta + effects[own][row_in_table(tables[own, ], rows)]
  }
  given <- function(name) plain_numbers(plain_column(rows, fact(name)), fact(name))
  if (!is.na(fact("offset_in"))) eta <- eta + given("offset_in")
  if (!is.na(fact("baseline_in"))) {
    years <- if (tolower(fact("baseline_is_amount")) %in% "true") given("exposure_in") else 1
    eta <- eta + link$of(link$over(given("baseline_in"), 1 / years))
  }
  if (rate || is.na(fact("exposure_in"))) link$mean(eta) else link$over(link$mean(eta), exposures(rows, fact))
}

# The exposures to price. For a model of severity they are numbers of claims, and none counts as one.
exposures <- function(rows, fact) {
  name <- fact("exposure_in")
  if (!tolower(name) %in% tolower(names(rows))) {
    rlang::warn(sprintf("The table has no column '%s', so predictions are for one unit.", name), "rsmtune_warning")
    return(1)
  }
  years <- plain_numbers(plain_column(rows, name), name)
  if (anyNA(years) || any(years < 0)) refuse(sprintf("Column '%s' must not be missing or negative.", name), call = NULL)
  if (startsWith(fact("rule"), "cost of a claim")) replace(years, years == 0, 1) else years
}

link_of <- function(rule) {
  if (is.na(rule)) refuse("The base row of the rating tables has no `rule`.", call = NULL)
  if (grepl("the sum of the additions", rule, fixed = TRUE)) {
    list(of = identity, mean = identity, over = `*`)
  } else if (startsWith(rule, "odds")) {
    list(of = stats::qlogis, mean = stats::plogis, over = `*`)
  } else if (startsWith(rule, "probability")) {
    list(
      of = function(p) log(-log1p(-p)), mean = function(eta) -expm1(-exp(eta)),
      over = function(p, years) -expm1(log1p(-p) * years)
    )
  } else {
    list(of = log, mean = exp, over = `*`)
  }
}

# The row of one table that each policy takes.
row_in_table <- function(table, rows) {
  sides <- Filter(function(name) !is.na(as_text(table[[name]][[1]])), grep("^column_", names(table), value = TRUE))
  listed <- wanted <- 0
  for (k in sub("column_", "", sides, fixed = TRUE)) {
    name <- as_text(table[[paste0("column_", k)]][[1]])
    starts <- suppressWarnings(as.numeric(table[[paste0("from_", k)]]))
    places <- if (all(is.na(starts))) {
      level_places(as_text(table[[paste0("band_", k)]]), plain_column(rows, name))
    } else {
      band_places(starts, plain_numbers(plain_column(rows, name), name))
    }
    # Each combination of places gets one number. Place 0 is that of a missing number.
    size <- nrow(table) + 1
    listed <- listed * size + places$listed
    wanted <- wanted * size + places$wanted
  }
  found <- match(wanted, listed)
  if (anyDuplicated(listed) || anyNA(found)) {
    fault <- if (anyNA(found)) "a gap" else "an overlap"
    refuse(sprintf("The table '%s' has %s.", table$table[[1]], fault), call = NULL)
  }
  found
}

band_places <- function(starts, values) {
  distinct <- sort(unique(starts))
  wanted <- pmax(findInterval(values, distinct), 1)
  list(listed = match(starts, distinct, nomatch = 0), wanted = replace(wanted, is.na(wanted), 0))
}

level_places <- function(bands, values) {
  if (anyNA(bands)) refuse("A level is missing in the rating tables. Read NA as text.", call = NULL)
  levels <- unique(bands)
  distinct <- unique(values)
  texts <- trimws(if (is.double(distinct)) sprintf("%.15g", distinct) else as.character(distinct))
  texts[is.na(distinct) | !nzchar(texts)] <- "(missing)"
  wanted <- match(texts, levels)
  wanted[is.na(wanted)] <- match(tolower(texts[is.na(wanted)]), tolower(levels))
  wanted[is.na(wanted)] <- stats::na.omit(c(match(c("(rare)", "(other)"), levels), 0))[[1]]
  list(listed = match(bands, levels), wanted = wanted[match(values, distinct)])
}

# A cell as text, without the mark that keeps a spreadsheet from running it.
as_text <- function(cells) {
  texts <- sub("^'([=+@-])", "\\1", as.character(cells))
  replace(texts, !nzchar(texts), NA)
}

plain_column <- function(rows, name) {
  place <- c(which(names(rows) == name), which(tolower(names(rows)) == tolower(name)))
  if (!length(place)) refuse(sprintf("The table has no column '%s'.", name), call = NULL)
  without_classes(rows[[place[[1]]]])
}

# Dates and times count in days since 1970.
plain_numbers <- function(values, name) {
  if (inherits(values, "POSIXt")) {
    return(as.numeric(as.POSIXct(values)) / 86400)
  }
  if (is.character(values) || is.factor(values)) {
    refuse(sprintf("Column '%s' must hold numbers or dates, and not text.", name), call = NULL)
  }
  as.numeric(values)
}
