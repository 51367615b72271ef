/* The bundled tools on the command line. Each function returns the status to exit with. */
#pragma once

#include "cli/options.h"

/* `etr tools`, and with a @name that is not NULL, `etr tools NAME`. */
int tools_show(const char *name);
/* `etr NAME ...` and `etr NAME --help`. */
int tools_run(struct options *options);
