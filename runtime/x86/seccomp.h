/* Whether the kernel's return probe is safe for a process that runs under seccomp. */
#pragma once

#include <stdbool.h>

/*
 * Since Linux 6.11 the probe returns through a system call of its own, and until that was fixed a
 * seccomp filter could refuse it, which kills the process. This tries it in a short-lived child,
 * and says yes if that gives no answer.
 */
bool x86_seccomp_breaks_return_probes(void);
