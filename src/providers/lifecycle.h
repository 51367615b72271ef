/* The providers of the probes that etr runs itself. */
#pragma once

#include "lang/provider.h"

extern const struct provider begin_provider, end_provider, interval_provider, self_provider;
extern const struct provider test_provider, bench_provider;
