/* What a run may cost, checked before anything is attached. Each refusal is reported. */
#pragma once

#include "kernel/groups.h"

/* max_probes, max_bpf_progs, and the time that closing a perf event for each probe would take. */
int budget_check_probes(const struct plan *plan, const struct groups *groups);
/* Raises the limit on open descriptors as far as it goes, and further if @needed is more. */
int budget_raise_descriptors(size_t needed);
