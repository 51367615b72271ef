/* The bundled tools on the command line. */
#pragma once

#include "cli/options.h"

/* `etr tools`, or `etr tools NAME` if @name is not NULL. Returns the status to exit with. */
int tools_show(const char *name);
/* `etr NAME ...` and `etr NAME --help`, likewise. */
int tools_run(struct options *options);

/* The tool's line in `etr tools`. */
const char *tools_summary(struct arena *arena, const struct source *tool);
/* What its usage calls an argument, such as `PATTERN` or `[FILE]`; NULL past the last. */
const char *tools_argument(struct arena *arena, const struct source *tool, size_t index);
/* Gives @sink each `--name`, or `--name=` if it takes a value. */
void tools_list_options(const struct source *tool, const struct word_sink *sink);
