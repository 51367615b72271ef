/* Names for addresses in user processes. A file's symbols are read once, when first needed. */
#pragma once

#include <sys/types.h>

#include "base/alloc.h"

struct symbolizer;

/* The strings live as long as the symbolizer. */
struct user_name {
	const char *symbol;   /* NULL where no symbol covers the address */
	uint64_t offset;      /* from the symbol's start */
	const char *file;     /* as the process knows it; NULL where nothing is mapped */
	uint64_t file_offset; /* of the address */
	const char *build_id; /* in hex, or NULL */
};

/* @debug_dirs, separated by `:`, is searched for debug files before the usual places, or NULL. */
NEVER_NULL struct symbolizer *symbolizer_new(const char *debug_dirs, bool demangles);
/* Accepts NULL. */
void symbolizer_free(struct symbolizer *symbolizer);

/*
 * Reads what @pid has mapped now, and remembers it, so that its addresses keep their names after
 * it ends. A process that is already gone keeps what was known of it.
 */
void symbolizer_snapshot(struct symbolizer *symbolizer, pid_t pid);

/* Takes a new snapshot first if the last does not cover @address. */
struct user_name symbolizer_find(struct symbolizer *symbolizer, pid_t pid, uint64_t address);
