/*
 * Paths as another process sees them. A root is a prefix such as /proc/7/root, or NULL or "" for
 * etr's own. Results live in @arena, or are the argument itself.
 */
#pragma once

#include <sys/types.h>

#include "base/arena.h"

/* "" where @pid is 0, or sees the same files as etr. */
NEVER_NULL const char *rooted_root_of(struct arena *arena, pid_t pid);
/* A path by which etr opens @path. Symbolic links stay under @root. A relative path is etr's. */
NEVER_NULL const char *rooted_path(struct arena *arena, const char *root, const char *path);
/* The folder that really holds the file which etr opens by @path, as seen from @root. */
NEVER_NULL const char *rooted_home(struct arena *arena, const char *root, const char *path);

NEVER_NULL const char *path_base(const char *path);
/* Takes the next folder off a list separated by `:`. Returns NULL at its end, or for no list. */
const char *path_list_next(struct arena *arena, const char **list);
