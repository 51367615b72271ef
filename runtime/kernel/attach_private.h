/* The attacher's state, which attach.c shares with relink.c. */
#pragma once

#include <pthread.h>

#include "base/progress.h"
#include "kernel/attach.h"
#include "kernel/closer.h"
#include "kernel/lingering.h"
#include "kernel/syscall_hub.h"

struct link {
	int fd;
	pid_t pid;
	const struct group *group;
	/* It was made for the group's members from @first to @last, less those with an error. */
	const struct plan_attachment *first, *last;
	struct keeper *keeper; /* if set, @fd is that thread's, and means nothing in others */
};

/* A descendant with links of its own. */
struct followed {
	pid_t pid;
	int pidfd;
};

struct hub {
	uint32_t event;
	bool is_open;
	struct syscall_hub kernel; /* its descriptors are among the links */
};

struct attacher {
	const struct plan *plan;
	struct features *features;
	struct programs *programs;
	enum following following;
	const volatile sig_atomic_t *cancelled;
	struct groups groups;
	struct progress progress;
	size_t done, total;
	uint64_t missed;
	size_t late, unfollowed; /* processes */
	struct closer *closer;
	struct lingering lingering;

	/* Guards the rest while the probes run, when attacher_drop() may come from any thread. */
	pthread_mutex_t lock;
	int *errors; /* for each of the plan's attachments */
	VEC(struct link) links;
	VEC(struct followed) followed;
	VEC(struct hub) hubs;
	uint32_t epoch; /* of the links that are made now */
};

static inline int *error_of(const struct attacher *attacher, const struct plan_attachment *at)
{
	return &attacher->errors[at - attacher->plan->attachments.v];
}

/* Takes over @fd. */
static inline void attacher_set_link(struct attacher *attacher, struct link *link, int fd)
{
	bool is_kept = fd >= 0 && link->group->bulk && link->group->kind == EVENT_URETPROBE;

	link->fd = fd;
	link->keeper = is_kept ? closer_keep_apart(attacher->closer, fd) : NULL;
}

static inline void attacher_close_link(struct attacher *attacher, const struct link *link)
{
	if (link->keeper)
		closer_add_kept(link->keeper);
	else if (link->group->bulk)
		closer_add_now(attacher->closer, link->fd);
	else
		closer_add(attacher->closer, link->fd);
}
