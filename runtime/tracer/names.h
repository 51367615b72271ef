/* Gives the printer stacks and the names of addresses. Symbols are read only when it asks. */
#pragma once

#include "kernel/stores.h"
#include "output/printer.h"

/* Borrows its arguments. @debug_dirs may be NULL. */
struct names *names_new(const struct plan *plan, const struct stores *stores,
			const char *debug_dirs);
void names_free(struct names *names);
/* Valid while @names is. */
const struct name_hooks *names_hooks(const struct names *names);

/* Maps are printed after the target has gone, so what it has mapped is noted while it lives. */
void names_watch(struct names *names, pid_t pid);
/* Takes those notes again if it is time. Returns the nanoseconds until the next, or UINT64_MAX. */
uint64_t names_refresh(struct names *names);
