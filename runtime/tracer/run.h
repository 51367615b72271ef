/* The state of one run, which the life cycle (tracer.c) shares with its middle part (loop.c). */
#pragma once

#include "tracer/child.h"
#include "tracer/events.h"
#include "tracer/file_watch.h"
#include "tracer/overhead.h"
#include "tracer/tracer.h"

struct run {
	const struct plan *plan;
	const struct tracer_options *options;
	struct features *features;

	struct attacher *attacher;
	struct stores *stores;
	struct programs *programs;
	struct etr_state *state; /* shared with the programs, or @unshared if they need none */
	struct etr_state unshared;

	struct streams streams;
	struct names *names;
	struct printer *printer;
	struct profile *profile; /* NULL unless maps of stacks are to be drawn */
	struct events events;
	struct ticker *ticker;
	struct overhead *overhead;
	struct file_watch files;

	struct child child;
	struct child_setup child_setup;
	int signal_fd;
	int target_fd; /* a pidfd, or -1 */
	bool failed, pinned;
};

static inline bool run_is_stopped(const struct run *run)
{
	return __atomic_load_n(&run->state->stopped, __ATOMIC_ACQUIRE);
}

static inline void run_set_stopped(struct run *run, bool stopped)
{
	__atomic_store_n(&run->state->stopped, stopped, __ATOMIC_SEQ_CST);
}

/* Handles events until there is a reason to stop. */
void run_loop(struct run *run);
