/* All the builtins. */
#pragma once

#include "lang/builtin.h"

extern const struct builtin_table builtin_table;
