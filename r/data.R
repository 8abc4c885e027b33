#' Tables
#'
#' `rt_load()` gets a data set of CASdatasets (Dutang and Charpentier) from the folder
#' `RSMTUNE_DATA`, from that package if it is installed, or by a pinned, checksummed download.
#' `rt_read_table()` reads a CSV, TSV, Excel, Parquet, ARFF, R or SAS file as the command line does.
#' `simulate_portfolio()` simulates motor policies whose true frequencies are known.
#'
#' @param name `"freMTPL2freq"`, `"freMTPL2sev"`, `"ausprivauto0405"`, `"fremotor1prem0304a"`,
#'   `"fremotor1sev0304a"`, `"LGPIF"`, or any data set of an installed CASdatasets.
#' @param cleaned Give the 678,007 cleaned policies of the 2017 edition.
#' @param edition `"2017"` or `"current"`.
#' @param path A file.
#' @param encoding Of a text file that is neither Unicode nor Windows-1252.
#' @param sheet The worksheet, where several hold tables.
#' @param decimal `"."` or `","`, where the numbers leave it open.
#' @param categorical Columns of codes, which stay text even where they look like numbers.
#' @param rows The number of policies.
#' @param seed Decides the simulation.
#' @return A tibble.
#' @examples
#' simulate_portfolio(1000)
#' path <- tempfile(fileext = ".csv")
#' write.csv2(head(MASS::Insurance), path, row.names = FALSE)
#' rt_read_table(path)
#' if (nzchar(Sys.getenv("RSMTUNE_DATA"))) rt_load("freMTPL2sev")
#' @export
rt_load <- function(name, cleaned = FALSE, edition = NULL) {
  # R reads its own package, so that rpy2 is never started inside R.
  installed <- function(name) {
    store <- new.env()
    if (nzchar(system.file(package = "CASdatasets"))) {
      suppressWarnings(utils::data(list = name, package = "CASdatasets", envir = store))
    }
    store[[name]]
  }
  folder <- Sys.getenv("RSMTUNE_DATA")
  core("load", c(given_arguments(), list(folder = folder, installed = installed)))
}

#' @rdname rt_load
#' @export
rt_read_table <- function(path, encoding = NULL, decimal = NULL, sheet = NULL, categorical = NULL) {
  path <- full_path(path)
  core("read_table", given_arguments())
}

#' @rdname rt_load
#' @export
simulate_portfolio <- function(rows = 100000, seed = 0) {
  core("simulate_portfolio", given_arguments())
}
