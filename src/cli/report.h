/* `etr report`: another view of saved traces. */
#pragma once

#include "cli/options.h"

/* Returns the status to exit with. */
int report_run(struct options *options);
