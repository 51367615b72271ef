/* The files of scripts/, which are built into the binary. */
#pragma once

#include "lang/diag.h"

/* Each is named as its file is, without `.etr`. Sorted, and ended by a row with no name. */
extern const struct source bundled_tools[], bundled_libraries[];

/* NULL if @table has no script of that name. */
const struct source *bundle_find(const struct source *table, const char *name);
/* Whether @source is a row of either table. */
bool bundle_holds(const struct source *source);
/* The name that a mistyped one was meant to be, or NULL. */
const char *bundle_nearest(const struct source *table, const char *name);
