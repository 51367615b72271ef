/* The kernel's tracing file system, whether or not the machine has mounted it. */
#pragma once

/*
 * Returns a descriptor of its root, for openat(), which the caller closes; or a negative errno.
 * Where it is not mounted, this makes a mount that has no mount point: no other process sees it,
 * and it goes away with the descriptor.
 */
int tracefs_open(void);
