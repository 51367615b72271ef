/* All the providers. */
#pragma once

#include "lang/provider.h"

/* Ends in NULL. */
extern const struct provider *const providers[];

/* By its name in any case, or by an alias exactly; or NULL. */
const struct provider *provider_find(const char *word);
