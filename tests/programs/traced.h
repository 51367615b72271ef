/* Keeps the calls of a test program as they are written, whatever the optimiser would like. */
#pragma once

#ifdef __clang__
#define TRACED __attribute__((noinline, used))
#else
#define TRACED __attribute__((noipa))
#endif

/* Makes an empty function worth calling, and a last call no tail call. */
#define KEEP() __asm__ volatile("" ::: "memory")
