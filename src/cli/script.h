/* The commands that take a script. Each reports its failures and returns the status to exit with.
 */
#pragma once

#include "cli/options.h"

/* Compiles it and, but for --check, runs it. */
int script_run(struct options *options);
/* -l */
int script_list(struct options *options);
