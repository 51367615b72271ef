/* Finding programs and libraries by name, as a shell and the loader would. */
#pragma once

#include "base/strbuf.h"
#include "symbols/elf_file.h"

/* Set the first two members. Paths that come back are as seen from @root, and live in @arena. */
struct locator {
	struct arena *arena;
	const char *root;    /* see rooted.h */
	struct strbuf cache; /* the loader's */
	bool has_read_cache;
};

void locator_free(struct locator *locator);

/* Whether @wanted, as `libz`, `libz.so` or `libz.so.1`, names the file `libz.so.1.2.13`. */
bool library_name_matches(const char *wanted, const char *file_name);

/* These return NULL where there is none. */
const char *locate_command(struct locator *locator, const char *name);
/* @user is the file that needs the library and may say where it is, or NULL. */
const char *locate_library(struct locator *locator, const char *name, const struct elf_file *user);
