/* What -f, --sort and the extension of -o come to. These report a mistake and return false. */
#pragma once

#include "cli/options.h"

bool format_choose_for_script(struct options *options, const struct plan *plan);
bool format_choose_for_report(struct options *options);
